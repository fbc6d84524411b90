//! A ledger that a later operator has written.

use graff_tests::comments::{SECRET, spec};
use graff_tests::local::secret;

use super::*;

on_the_cluster! {
    async fn a_newer_ledger_stalls_its_resource_and_stays_as_it_is() {
        let kinds = [("GraffSwitch", json!({"candidate": service("legacy")})), ("BundleServer", json!({})), ("CommentCluster", spec(&json!({})))];
        let mut site = Site::new("newer-ledger").await;
        site.put(secret("site", json!({"token": SECRET}))).await;
        for (kind, spec) in kinds {
            (site.kind, site.name, site.spec) = (kind, kind.to_lowercase(), json!({}));
            site.serve(spec).await;
            let name = format!("{kind}/{}", site.name);
            site.kubectl(&["patch", &name, "--subresource=status", "--type=merge", "-p", r#"{"status": {"ledger": "2:later"}}"#]).await;
            let refusal = site.until_health("Stalled", "LedgerUnreadable").await;
            assert!(refusal.contains("has format 2 and this version reads up to 1"), "{refusal}");
            assert_eq!(site.resource().await["status"]["ledger"], "2:later");
        }
    }
}
