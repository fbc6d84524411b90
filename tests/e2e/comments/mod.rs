//! CommentCluster under `graff run`, on real databases.

/// Declares tests that take a [`Site`], once for each store.
macro_rules! contract {
    ($(async fn $name:ident($site:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn test(#[allow(unused_mut)] mut $site: Site) $body

            contract!(sqlite postgres mysql neo4j);
        }
    )*};
    ($($engine:ident)*) => {$(
        #[tokio::test]
        async fn $engine() {
            test(Site::on(stringify!($engine), json!({})).await).await;
            if stringify!($engine) == "neo4j" {
                check_pinned_plans().await;
            }
        }
    )*};
}

mod api;
mod archives;
mod cache;
mod imports;
mod input;
mod login;
mod moderation;
mod notifications;
mod outages;
mod push;
mod sagas;
mod stored;
mod widget;

use std::net::{IpAddr, Ipv4Addr};

use futures::future::join_all;
use graff_tests::comments::receiver::Receiver;
use graff_tests::comments::{Database, Person, Site, cypher, each, exports, from_secret, token};
use graff_tests::count;
use graff_tests::relay::Relay;
use graff_tests::service::{self, Service};
use graff_tests::wait::{seconds, until};
use serde_json::{Value, json};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn time(value: &Value) -> jiff::Timestamp {
    text(value).parse().unwrap()
}

/// The discussion of an article.
async fn discussion_of(site: &Site, key: &str) -> String {
    text(&site.reader().all(&format!("/discussions?key={key}")).await[0]["id"]).into()
}

/// The URL of a service that all tests share.
async fn shared(name: &'static str) -> String {
    service::url(name, Service::shared(name).await).await
}

/// Neo4j keeps these plans, which it made for a nearly empty graph, however large that grows.
async fn check_pinned_plans() {
    let plans = "CALL db.stats.retrieve('QUERIES', {maxInvocations: 0}) YIELD data \
        WITH data WHERE data.query STARTS WITH 'CYPHER replan=skip' AND data.queryExecutionPlan IS NOT NULL \
        RETURN data.query, reduce(it = {level: [data.queryExecutionPlan], text: ''}, depth IN range(1, 40) | { \
          level: [p IN [p IN it.level | p.lhs] + [p IN it.level | p.rhs] WHERE p IS NOT NULL], \
          text: reduce(text = it.text, p IN it.level | text + ' ' + p.operator)}).text";
    let plans = cypher(&shared("neo4j").await, plans).await;
    assert!(!plans.is_empty());
    for mut plan in plans {
        let (statement, operators) = (plan.text(0).unwrap(), plan.text(1).unwrap());
        let reads_all = ["LabelScan", "AllNodes", "AllRelationships", "TypeScan", "Sort", "Top"];
        assert!(
            operators.contains("Index") && !reads_all.iter().any(|it| operators.contains(it)),
            "{statement}:{operators}"
        );
    }
}

/// A new database in the shared PostgreSQL, reached through a relay.
async fn relayed_postgres() -> (Relay, String) {
    let (url, address) =
        (Database::new("postgres").await.url.unwrap(), Service::shared("postgres").await);
    let relay = Relay::to(address).await;
    let url = url.replace(&address.to_string(), &relay.address.to_string());
    (relay, url)
}
