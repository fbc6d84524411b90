//! `graff diff`: recent mismatches side by side, and the rules that would silence the noise.

pub mod fetch;
pub mod render;

use std::collections::BTreeMap;

use graff_api::switch::{GraffSwitch, RouteStatus, SuggestedRules};
use graff_switch::admin::{SAMPLES_PATH, Sample};
use kube::ResourceExt;
use serde_json::json;

use self::render::{HEADING, Width, curl, side_by_side};
use crate::kind::{Kind, Name};
use crate::status::Output;
use crate::table::printable;
use crate::target::TargetArgs;
use crate::{BadInput, print};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "NAME")]
    name: Name,
    /// Only this route, by its name in the status
    #[arg(long)]
    route: Option<String>,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
}

pub async fn show(args: Args, target: TargetArgs) -> anyhow::Result<()> {
    let target = target.open().await?;
    let name = Name { kind: Some(Kind::Switch), ..args.name.clone() };
    let mut switch: graff_api::switch::GraffSwitch = target.find(&name).await?.typed()?;
    if let Some(route) = &args.route {
        let routes = &mut switch.status.get_or_insert_default().routes;
        routes.retain(|known| known.name == *route);
        if routes.is_empty() {
            return Err(BadInput(format!(
                "--route: there is no route {route:?}; `graff status` lists them"
            ))
            .into());
        }
    }
    let (heard, left_out) = fetch::ask_proxies(&target, &switch, |mut proxy| async move {
        proxy.call::<Vec<Sample>>(SAMPLES_PATH, &()).await
    })
    .await?;
    left_out.iter().for_each(|why| eprintln!("graff: {why}"));
    let (mut samples, base_url) = (heard.concat(), fetch::base_url(&target, &switch));
    samples.retain(|sample| args.route.as_ref().is_none_or(|route| sample.route == *route));
    let (samples, suggestions) = (merged(samples), suggestions(&switch));
    print(&match args.output {
        Output::Json => format!("{:#}\n", json!({"samples": samples, "suggestions": suggestions})),
        Output::Text if suggestions.is_null() => describe(&samples, &base_url, &switch),
        Output::Text => {
            let yaml = graff_api::yaml::to_string(&suggestions)?;
            format!(
                "{}\n{HEADING}Suggested{HEADING:#}; check them, and add them to the spec:\n\n{yaml}",
                describe(&samples, &base_url, &switch)
            )
        }
    })
}

/// One sample for each endpoint and field: the latest of any pod, with the count of all.
pub fn merged(mut samples: Vec<Sample>) -> Vec<Sample> {
    samples.sort_by_key(|sample| sample.at);
    let mut latest = BTreeMap::<_, Sample>::new();
    for sample in samples {
        let key =
            (sample.route.clone(), sample.endpoint.clone(), sample.canary, sample.field.clone());
        let earlier = latest.get(&key).map_or(0, |earlier| earlier.count);
        latest.insert(key, Sample { count: sample.count + earlier, ..sample });
    }
    latest.into_values().collect()
}

fn describe(samples: &[Sample], base_url: &str, switch: &GraffSwitch) -> String {
    if samples.is_empty() {
        return format!("The proxy of {} holds no recent mismatch.\n", switch.name_any());
    }
    let width = Width::of_terminal();
    let endpoints = samples
        .chunk_by(|a, b| (&a.route, &a.endpoint, a.canary) == (&b.route, &b.endpoint, b.canary));
    let endpoint = |fields: &[Sample]| {
        let Sample { route, endpoint, canary, .. } = &fields[0];
        let route = if route == endpoint {
            String::new()
        } else {
            format!(" (route {})", printable(route))
        };
        let mut text = format!("{HEADING}{}{HEADING:#}{route}\n", printable(endpoint));
        let sides = [
            if switch.spec.legacy.is_some() { "legacy" } else { "stable" },
            if *canary { "canary" } else { "candidate" },
        ];
        for field in fields {
            text += &format!(
                "  {HEADING}{}{HEADING:#}  ×{}, last at {:.0}\n",
                printable(&field.field),
                field.count,
                field.at
            );
            text += &side_by_side(sides, [&field.legacy, &field.candidate], width);
            text += &format!("    {}\n", curl(&field.request, base_url));
        }
        text
    };
    endpoints.map(endpoint).collect::<Vec<_>>().join("\n")
}

/// What the status suggests, in the shape of a spec; null if nothing.
pub fn suggestions(switch: &GraffSwitch) -> serde_json::Value {
    let Some(status) = &switch.status else { return serde_json::Value::Null };
    let (mut shared, mut routes) = (SuggestedRules::default(), Vec::new());
    for (route, rules) in
        status.routes.iter().filter_map(|route| Some((route, route.suggested_rules.as_ref()?)))
    {
        match switch.spec.routes.iter().find(|listed| listed.name == route.name) {
            Some(listed) => {
                routes.push(json!({"name": listed.name, "match": listed.matches, "compare": rules}))
            }
            None if let Some((method, path)) =
                route.name.split_once(' ').filter(|(_, path)| {
                    // A route's {id} takes any segment, so it would merge endpoints that discovery keeps apart.
                    !path.contains('{')
                        || status.routes.iter().any(|other| would_hide(rules, other))
                }) =>
            {
                let name = &route.name[..route.name.floor_char_boundary(63)];
                routes.push(json!({"name": name, "match": {"path": path, "methods": [method]}, "compare": rules}));
            }
            None => {
                shared.ignore.extend_from_slice(&rules.ignore);
                shared.ignore_headers.extend_from_slice(&rules.ignore_headers);
            }
        }
    }
    for list in [&mut shared.ignore, &mut shared.ignore_headers] {
        list.sort();
        list.dedup();
    }
    let slugs =
        status.suggested_routes.iter().filter_map(|name| Some((name, name.split_once(' ')?)));
    routes.extend(slugs.map(|(name, (method, path))| {
        let name: Vec<_> = name
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        json!({"name": name.join("-").to_lowercase(), "match": {"path": path, "methods": [method]}})
    }));
    let mut suggestions = serde_json::Value::Null;
    if shared != SuggestedRules::default() {
        suggestions["spec"]["compare"] = json!(shared);
    }
    if !routes.is_empty() {
        suggestions["spec"]["routes"] = routes.into();
    }
    suggestions
}

/// Whether `rules`, applied everywhere, would hide a difference of `route` that is no noise.
fn would_hide(rules: &SuggestedRules, route: &RouteStatus) -> bool {
    let is_noise =
        |path| route.suggested_rules.as_ref().is_some_and(|own| own.ignore.contains(path));
    route
        .comparisons
        .differences
        .iter()
        .any(|found| rules.ignore.contains(&found.path) && !is_noise(&found.path))
}
