//! CommentCluster in the cluster.

use std::net::SocketAddr;

use futures::future::join_all;
use graff_tests::cluster::{NODE, helm_upgrade};
use graff_tests::comments::{Person, Posters, SECRET, each, from_secret, reader, spec};
use graff_tests::local::{resource, secret};
use graff_tests::messaging::new_database;
use graff_tests::service::Service;

use super::*;

/// Three replicas on PostgreSQL, RabbitMQ and Redis, which come in that order.
async fn replicated(site: &mut Site) -> (SocketAddr, Vec<Service>) {
    let services =
        join_all(["postgres", "rabbitmq", "redis"].map(|name| Service::start(name, NODE, &[])))
            .await;
    let entries = json!({"token": SECRET, "database": services[0].url().await, "bus": services[1].url().await, "redis": services[2].url().await});
    site.put(secret("site", entries.clone())).await;
    (site.serve(merged(spec(&entries), json!({"replicas": 3}))).await, services)
}

on_the_cluster! {
    async fn pods_trust_the_cas_of_their_namespace_and_start_where_it_has_none() {
        let mut site = Site::of("CommentCluster", "comments-ca", true).await;
        let ((database, first), (redis, second), ()) =
            tokio::join!(Service::with_tls("postgres", NODE), Service::with_tls("redis", NODE), helm_upgrade(&["--set=caConfigMap=private-cas"]));
        site.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "private-cas"}, "data": {"database.crt": first, "redis.crt": second}})).await;
        let entries = json!({"token": SECRET, "database": database.tls_url("/etc/graff/ca/database.crt").await, "redis": redis.tls_url("").await});
        site.put(secret("site", entries.clone())).await;
        let beside = upgrade::comments_beside(&site, json!({}), 1).await;
        for address in [site.serve(spec(&entries)).await, beside.1] {
            let ann = Person::at(address, "ann");
            ann.comment(&ann.open().await, "a").await;
        }
    }

    async fn nothing_is_lost_or_doubled_while_pods_and_backing_services_are_killed() {
        let mut site = Site::of("CommentCluster", "comments-kills", false).await;
        let (address, mut services) = replicated(&mut site).await;
        let (dan, pods) = (Person::at(address, "dan"), site.pods("api").await);
        let root = dan.comment(&dan.open().await, "root").await;
        let mut stream = Person::at(pod_address(&pods[0], 8080), "dan").notifications().await;
        let first = Person::at(pod_address(&pods[2], 8080), "bob").reply(&root, "across").await;
        assert_eq!(stream.within(30.0).await.unwrap()["comment_id"], first);
        let parts = each(&site.list("PodDisruptionBudget", "").await.iter().map(|it| it["metadata"].clone()).collect::<Vec<_>>(), "name");
        assert_eq!((parts, site.list("Service", "").await.len()), (json!(["app-activity", "app-api", "app-flow-log", "app-notifier"]), 4));

        let posters = Posters::start(address, count(0.2, 0.04)).await;
        let progress = async || posters.attempts.until_succeeded("more posts", 40).await;
        for _ in 0..count(1, 3) {
            for part in ["api", "api", "notifier", "activity", "flow-log"] {
                progress().await;
                site.kill(part, 0).await;
            }
            for service in services.iter_mut().rev() {
                progress().await;
                service.kill();
                seconds(3.0).await;
                service.resume().await;
            }
        }
        progress().await;
        site.until_health("Ready", "Serving").await;
        let (written, end) = posters.stop_without_loss().await;
        until("the flow log", 60, async || site.graff(&["flows", "list", "app", &end]).await.unwrap(), |it| it.contains("post a comment")).await;
        eprintln!("{written} comments were accepted under kills");
    }

    async fn an_upgrade_passes_as_one_canary_whose_reads_must_match_first() {
        let mut site = Site::of("CommentCluster", "comments-canary", false).await;
        let (address, services) = replicated(&mut site).await;
        let (ann, url) = (Person::at(address, "ann"), services[0].url().await);
        ann.comment(&ann.open().await, "the truth").await;
        let load = Load::of(address, 40, |number| ("GET", format!("/api/v1/discussions?offset={}", number % 50)));

        // The same store by its id, with another text.
        let copy = new_database("postgres", services[0].address).await;
        let dump = r#""$0" postgresql pg_dump "$1" | sed 's/the truth/a mistake/' | "$0" postgresql psql --quiet "$2""#;
        graff_tests::cluster::run("sh", &["-c", dump, graff_tests::repository("tests/lab/tool").to_str().unwrap(), &url, &copy], "").await.unwrap();
        site.put(secret("copy", json!({"url": copy}))).await;
        let stable = site.pods("api").await;
        site.apply(json!({"database": {"secretKeyRef": {"name": "copy", "key": "url"}}})).await;
        let said = site.until_health("Stalled", "ParityFailed").await;
        assert!(said.contains("/comments differs from the stable pods' in body.items[].content") && !said.contains("truth"), "{said}");
        assert_eq!(uids(&site.pods("api").await), uids(&stable));

        // A pod that restarts reads its Secret anew.
        let set_url = async |url: &str| site.kubectl(&["patch", "secret/site", "-p", &json!({"stringData": {"database": url}}).to_string()]).await;
        set_url(&new_database("postgres", services[0].address).await).await;
        site.kubectl(&["delete", "pod", "--selector=graff.dev/part=activity"]).await;
        let log = async || site.try_kubectl(&["logs", "deployment/app-activity"], "").await.unwrap_or_default();
        until("the refusal", 60, log, |log| log.contains("its store is not the one")).await;
        set_url(&url).await;

        let worker = site.pods("notifier").await;
        site.apply(json!({"database": from_secret("database"), "push": {"contact": "mailto:$(GRAFF_DATABASE)@news.example"}})).await;
        site.until_health("Reconciling", "GatheringEvidence").await;
        assert_eq!((site.pods("api-canary").await.len(), uids(&site.pods("notifier").await)), (1, uids(&worker)));
        site.until_health("Ready", "Serving").await;
        let replaced = site.pods("api").await;
        assert!(replaced.len() == 3 && uids(&replaced).iter().all(|uid| !uids(&stable).contains(uid)) && uids(&site.pods("notifier").await) != uids(&worker));
        assert!(replaced[0]["spec"]["containers"][0]["env"].to_string().contains("$$(GRAFF_DATABASE)"));
        load.stop_without_failure().await;

        let expose = json!({"host": "comments.test", "ingressClassName": "apisix", "apisix": {"requestsPerMinute": 600}});
        site.apply(json!({"notifier": {"autoscaling": {"maxReplicas": 5}}, "expose": expose})).await;
        assert!(site.until_health("Reconciling", "KindNotInstalled").await.contains("ScaledObject"));
        site.install_kinds("KEDA_CRDS", "keda.sh", &["v1alpha1"], "ScaledObject").await;
        site.install_kinds("APISIX_CRDS", "apisix.apache.org", &["v2"], "ApisixPluginConfig").await;
        site.until_health("Ready", "Serving").await;
        let read = async |what: &str| serde_json::from_str::<Value>(&site.kubectl(&["get", what, "-o=json"]).await).unwrap();
        let (scaler, plugins) = (read("scaledobject/app-notifier").await["spec"].take(), read("apisixpluginconfig/app-limit").await["spec"].take());
        assert_eq!((&scaler["maxReplicaCount"], &plugins["plugins"][0]["config"]["rejected_code"]), (&json!(5), &json!(429)));
        assert_eq!(read("ingress/app").await["metadata"]["annotations"]["k8s.apisix.apache.org/plugin-config-name"], "app-limit");
        // As KEDA asks.
        let broker = lapin::Connection::connect(&services[1].url().await, Default::default()).await.unwrap();
        for queue in scaler["triggers"].as_array().unwrap().iter().map(|it| it["metadata"]["queueName"].as_str().unwrap()) {
            let passive = lapin::options::QueueDeclareOptions { passive: true, ..Default::default() };
            broker.create_channel().await.unwrap().queue_declare(queue.into(), passive, Default::default()).await.unwrap();
        }
        site.kubectl(&["scale", "deployment/app-notifier", "--replicas=3"]).await;
        site.serve(json!({"expose": null})).await;
        assert_eq!(site.get("Deployment", "app-notifier").await["spec"]["replicas"], 3);
        until("the route to go", 20, async || site.kubectl(&["get", "ingress,apisixpluginconfig", "-o=name"]).await, String::is_empty).await;
    }

    async fn one_pod_keeps_its_claim_and_moves_only_to_a_store_that_has_its_data() {
        let mut site = Site::of("CommentCluster", "comments-move", false).await;
        let postgres = Service::start("postgres", NODE, &[]).await;
        site.put(secret("site", json!({"token": SECRET, "database": postgres.url().await}))).await;
        let address = site.serve(json!({"auth": {"signedTokens": from_secret("token")}})).await;
        let ann = reader(address).signed(site.graff(&["comments", "token", "app"]).await.unwrap().trim());
        let (story, pods) = (ann.open().await, site.pods("api").await);
        site.until("the data", |it| it["status"]["store"]["holdsData"] == true).await;
        site.serve(json!({"readOnly": true})).await;
        ann.write(&format!("/discussions/{story}/comments"), "x").await.expect(403);
        assert_eq!(uids(&site.pods("api").await), uids(&pods), "a setting restarts nothing");

        site.kubectl(&["delete", "commentcluster/app", "--cascade=foreground"]).await;
        let address = site.serve(json!({})).await;
        let stories = async || each(&reader(address).all("/discussions").await, "id");
        assert_eq!(stories().await, json!([story]));
        site.apply(json!({"database": from_secret("database")})).await;
        site.until_health("Stalled", "StoreEmpty").await;
        assert_eq!(stories().await, json!([story]));

        // As the manual has it.
        let folder = tempfile::tempdir().unwrap();
        let archive = folder.path().join("site.jsonl.gz").to_str().unwrap().to_owned();
        site.put(resource("CommentCluster", "next", site.spec.clone())).await;
        site.kubectl(&["wait", "commentcluster/next", "--for=condition=Ready", "--timeout=120s"]).await;
        site.graff(&["comments", "export", "app", &archive]).await.unwrap();
        site.graff(&["comments", "import", "next", &archive]).await.unwrap();
        site.kubectl(&["delete", "commentcluster/next"]).await;
        site.graff(&["retry", "commentcluster/app"]).await.unwrap();
        site.until("the move", |it| it["status"]["store"]["engine"] == "PostgreSQL" && health(it).0 == "Ready").await;
        let address = site.serve(json!({"readOnly": null})).await;
        Person::at(address, "ann").comment(&story, "on PostgreSQL").await;
        assert_eq!(site.list("PersistentVolumeClaim", "").await.len(), 1);
    }
}
