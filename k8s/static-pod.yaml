# Replaces kube-scheduler on a control-plane node that kubeadm has set up: see docs/getting-started.md.
apiVersion: v1
kind: Pod
metadata:
  name: plimsoll-scheduler
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  securityContext:
    # Only root can read kubeadm's kubeconfig.
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: scheduler
      image: plimsoll:0.1.0
      command:
        - plimsoll-scheduler
        - --scheduler-name=default-scheduler
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --leader-elect-namespace=plimsoll
        - --log-format=json
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 7441, path: /livez}
        failureThreshold: 8
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 7441, path: /readyz}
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
