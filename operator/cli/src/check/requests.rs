//! Reads the requests of a check: a list of paths, an access log, a HAR file or a GraffSwitch.

use std::path::Path;

use graff_api::switch::GraffSwitchSpec;
use graff_controller::switch::probe_request;

use super::recorded::{self, Entries, Entry, request};
use crate::{BadInput, validate};

pub const MAX_FILE: u64 = 1 << 30;

pub struct Requests<'a> {
    pub entries: Entries<'a>,
    /// If the file is a GraffSwitch.
    pub spec: Option<GraffSwitchSpec>,
}

/// `text` is that of the file at `path`.
pub fn parse<'a>(path: &Path, text: &'a str) -> Result<Requests<'a>, BadInput> {
    let is_manifest = |line: &str| {
        line.contains("apiVersion") && line.contains("graff.dev/") && !line.contains(" HTTP/")
    };
    let may_be_manifest = text.len() as u64 <= validate::MAX_FILE && !recorded::is_har(text);
    if may_be_manifest && text.lines().any(is_manifest) {
        let spec = one_switch(path, text)?;
        Ok(Requests { entries: of_spec(&spec).into(), spec: Some(spec) })
    } else {
        let wrong = |cause| BadInput(format!("{}: {cause}", path.display()));
        Ok(Requests { entries: recorded::read(text).map_err(wrong)?, spec: None })
    }
}

pub fn one_switch(path: &Path, text: &str) -> Result<GraffSwitchSpec, BadInput> {
    let switches = validate::parse(path, text, |_| Ok(()))?.into_iter().filter_map(
        |(_, content)| match content {
            graff_api::manifest::Content::Switch(switch) => Some(switch),
            _ => None,
        },
    );
    match <[_; 1]>::try_from(switches.collect::<Vec<_>>()) {
        Ok([switch]) => Ok(switch.spec),
        Err(all) => Err(BadInput(format!(
            "{}: it must hold one GraffSwitch, not {}",
            path.display(),
            all.len()
        ))),
    }
}

/// Its probes, and the routes that stand for one URL.
fn of_spec(spec: &GraffSwitchSpec) -> Vec<Entry> {
    let probes = spec.probes.iter().enumerate().map(|(i, probe)| Entry {
        place: format!("probes[{i}]"),
        request: match &probe.headers_from {
            Some(from) => Err(format!(
                "its Secret {} is in a cluster; list the path in a file and pass --header",
                from.secret_ref.name
            )),
            None => Ok(probe_request(probe)),
        },
    });
    let routes = spec.routes.iter().enumerate().filter(|(_, route)| {
        let (path, methods) = (&route.matches.path, &route.matches.methods);
        let takes_get =
            methods.is_empty() || methods.iter().any(|method| method.eq_ignore_ascii_case("GET"));
        takes_get
            && !path.contains('{')
            && spec.probes.iter().all(|probe| probe.path.split('?').next() != Some(path))
    });
    probes
        .chain(routes.map(|(i, route)| Entry {
            place: format!("routes[{i}]"),
            request: request("GET", &route.matches.path),
        }))
        .collect()
}
