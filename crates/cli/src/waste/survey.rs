//! Tells a sizer what the scheduler's would be told, as far as the user may see it.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::Result;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{self as api, LimitRange, Node, ResourceQuota};
use kube::Api;
use kube::api::ListParams;
use plimsoll_client::Lenient;
use plimsoll_kube::sizing::{Fact, VerticalPodAutoscaler};
use plimsoll_kube::{Slim, convert};
use plimsoll_load::Time;
use plimsoll_load::profile::{UsageProfile, Workload};
use plimsoll_load::sizing::{Advice, Histories, Pod, Request, Rules, Scope, Sizer, WHOLE_POD};
use plimsoll_protos::v1;
use plimsoll_protos::v1::container_service_client::ContainerServiceClient;
use plimsoll_protos::v1::profile_service_client::ProfileServiceClient;
use tonic::Code;

use crate::cluster::{Cluster, code};
use crate::output::remark;
use crate::services::{AGGREGATOR, Access, unless};
use crate::spell::now;

pub(super) struct Survey<'a> {
    pub(super) sizer: Sizer,
    pub(super) profiles: BTreeMap<Workload, UsageProfile>,
    /// The namespace that is shown. `None` for all.
    namespace: Option<&'a str>,
    /// The kinds that may forbid a change, and could not be listed.
    pub(super) unseen: Vec<String>,
    pub(super) now: Time,
}

impl<'a> Survey<'a> {
    pub(super) async fn take(access: &Access, namespace: Option<&'a str>) -> Result<Self> {
        let cluster = access.cluster().await?;
        let mut survey = Self {
            sizer: Sizer::advising(),
            profiles: BTreeMap::new(),
            namespace,
            unseen: Vec::new(),
            now: now(),
        };
        // A size depends on the other pods of its pool, in whichever namespace.
        let running = ListParams::default().fields("status.phase=Running");
        match survey.list::<api::Pod>(cluster, cluster.api(None), running.clone()).await {
            Err(error) if code(&error) == Some(403) && namespace.is_some() => {
                survey.list::<api::Pod>(cluster, cluster.api(namespace), running).await?
            }
            listed => listed?,
        }
        match survey
            .list::<Slim<Node>>(cluster, Api::all(cluster.client.clone()), ListParams::default())
            .await
        {
            Err(error) if code(&error) == Some(403) => {
                remark("You may not list nodes, so all pods count as one pool.")
            }
            listed => listed?,
        }
        survey.list_guards::<HorizontalPodAutoscaler>(cluster).await?;
        survey.list_guards::<VerticalPodAutoscaler>(cluster).await?;
        survey.list_guards::<LimitRange>(cluster).await?;
        survey.list_guards::<ResourceQuota>(cluster).await?;
        let rules = survey.read_histories(access).await?;

        let shown: Vec<_> =
            survey.workloads().into_keys().map(|workload| workload.namespace.clone()).collect();
        for name in shown {
            survey.sizer.cluster.namespace(&name).scope = Some(Scope::CpuAndMemory);
        }
        survey.now = now();
        survey.sizer.survey(rules, survey.now);
        Ok(survey)
    }

    async fn list<K: Fact + Clone + Debug>(
        &mut self,
        cluster: &Cluster,
        api: Api<Lenient<K>>,
        params: ListParams,
    ) -> Result<()> {
        let tell = |object: K| {
            K::tell(&mut self.sizer.cluster, &convert::key(object.meta()), Some(&object));
            None::<()>
        };
        cluster.list(&api, params, tell).await.map(drop)
    }

    async fn list_guards<K>(&mut self, cluster: &Cluster) -> Result<()>
    where
        K: Fact<Scope = NamespaceResourceScope> + Clone + Debug,
    {
        let kinds = K::plural(&());
        match self.list::<K>(cluster, cluster.api(self.namespace), ListParams::default()).await {
            Err(error) if code(&error) == Some(404) => {}
            // Rights are checked before it is known whether there is such a kind.
            Err(error) if code(&error) == Some(403) => {
                if cluster
                    .call(cluster.client.list_api_groups())
                    .await?
                    .groups
                    .iter()
                    .any(|it| it.name == K::group(&()))
                    || K::group(&()).is_empty()
                {
                    remark(&format!("You may not list {kinds}, so a suggestion may be at odds with one."));
                    self.unseen.push(kinds.into());
                }
            }
            listed => listed?,
        }
        Ok(())
    }

    /// Returns the rules of the aggregator's policy.
    async fn read_histories(&mut self, access: &Access) -> Result<Rules> {
        let channel = access.connect(AGGREGATOR).await?;
        let (mut profiles, mut containers) =
            (ProfileServiceClient::new(channel.clone()), ContainerServiceClient::new(channel));
        let stream = access.call(AGGREGATOR, profiles.watch_profiles(v1::WatchProfilesRequest {})).await?;
        let take = |page: v1::WatchProfilesResponse| {
            for (workload, mut profile) in page.profiles.iter().filter_map(|message| message.restore().ok()) {
                // It stands until the containers have histories, which an earlier release did not keep.
                self.sizer
                    .cluster
                    .set_histories(workload.clone(), [(WHOLE_POD.into(), (&profile).into())].into());
                profile.pods.clear();
                self.profiles.insert(workload, profile);
            }
            page.snapshot_complete
        };
        access.read(AGGREGATOR, stream.into_inner(), take).await?;

        let mut rules = Rules::default();
        let watch = async {
            unless(
                Code::Unimplemented,
                containers.watch_containers(v1::WatchContainersRequest::default()).await,
            )
        };
        if let Some(stream) = access.call(AGGREGATOR, watch).await? {
            let take = |page: v1::WatchContainersResponse| {
                let read = |it: &v1::ContainerProfiles| {
                    v1::Workload::read(it.workload.as_ref()).ok().zip(it.restore().ok())
                };
                for (workload, histories) in
                    page.workloads.iter().filter_map(read).filter(|(_, all)| *all != Histories::new())
                {
                    self.sizer.cluster.set_histories(workload, histories);
                }
                if let Some(Ok(theirs)) = page.rules.map(|rules| rules.read()) {
                    rules = theirs;
                }
                page.snapshot_complete
            };
            access.read(AGGREGATOR, stream, take).await?;
        }
        Ok(rules)
    }

    pub(super) fn shows(&self, pod: &Pod) -> bool {
        self.namespace.is_none_or(|namespace| namespace == pod.workload.namespace)
    }

    /// The pods of each workload that is shown. One of its latest revision is the first.
    pub(super) fn workloads(&self) -> BTreeMap<&Workload, Vec<&Pod>> {
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for pod in self.sizer.cluster.pods().filter(|pod| self.shows(pod)) {
            workloads.entry(&pod.workload).or_default().push(pod);
        }
        for (workload, pods) in &mut workloads {
            let latest = self.profiles.get(*workload).map(|profile| &profile.revision);
            pods.sort_by_key(|pod| Some(&pod.revision) != latest);
        }
        workloads
    }

    pub(super) fn advise(&self, pod: &Pod, request: &Request) -> Option<Advice> {
        self.sizer.advise(pod, request, self.now)
    }
}
