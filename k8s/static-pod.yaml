# kubeadm's manifest of kube-scheduler, with Plimsoll's image: see docs/replacing.md.
apiVersion: v1
kind: Pod
metadata:
  name: kube-scheduler
  namespace: kube-system
  labels: {component: kube-scheduler, tier: control-plane}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  securityContext:
    # Only root can read kubeadm's kubeconfig.
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: kube-scheduler
      image: plimsoll:0.1.0
      command:
        - kube-scheduler
        - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
        - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        - --bind-address=127.0.0.1
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --leader-elect=true
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10259, path: /livez}
        failureThreshold: 8
      readinessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10259, path: /readyz}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
  volumes:
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}
