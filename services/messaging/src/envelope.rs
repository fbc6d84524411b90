//! A message on the wire: CloudEvents 1.0, in structured JSON.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use graff_runtime::fingerprint::{random_hex, sha256};
use graff_runtime::trace::Span;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Failure};

pub const CONTENT_TYPE: &str = "application/cloudevents+json";
/// In bytes, of a whole encoded message.
pub const MAX_SIZE: usize = 64 << 10;
/// Below what any receiver can decode.
const MAX_DEPTH: u8 = 100;
const MAX_REASON: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Command,
    #[default]
    Event,
    Reply,
    /// The library's own word on a message or a saga.
    Notice,
}

/// What a notice says of the message that is its cause, or of its saga.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    Expired,
    /// A compensation came first, so it will never be handled.
    Cancelled,
    TimedOut,
    Dead,
    Retried,
    Discarded,
    Completed,
    Compensated,
    Stuck,
}

impl Notice {
    /// The `type` of such a notice.
    pub fn name(self) -> String {
        let of_saga = matches!(self, Self::Completed | Self::Compensated | Self::Stuck);
        format!("dev.graff.{}.{self:?}", if of_saga { "saga" } else { "message" }).to_lowercase()
    }
}

/// What passes from a handled message to those that its handler sends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub flowid: Option<String>,
    pub flowname: Option<String>,
    pub sagaid: Option<String>,
    pub saganame: Option<String>,
    pub causationid: Option<String>,
    pub authid: Option<String>,
    pub authtype: Option<String>,
    #[serde(default, deserialize_with = "text_or_none")]
    pub traceparent: Option<String>,
    #[serde(default, deserialize_with = "text_or_none")]
    pub tracestate: Option<String>,
}

/// A message is not refused for its trace.
fn text_or_none<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(String::deserialize(Value::deserialize(from)?).ok())
}

impl Context {
    /// Opens a flow, in the current trace.
    pub fn flow(name: &str) -> Self {
        let mut context =
            Self { flowid: Some(new_id()), flowname: Some(name.into()), ..Self::default() };
        context.follow(&Span::current());
        context
    }

    pub fn for_user(self, id: &str) -> Self {
        Self { authid: Some(id.into()), authtype: Some("app_user".into()), ..self }
    }
}

/// The fields have their names on the wire.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub id: String,
    pub source: String,
    pub r#type: String,
    #[serde(default)]
    pub kind: Kind,
    pub time: Option<Timestamp>,
    pub expirytime: Option<Timestamp>,
    pub server: Option<String>,
    pub destination: Option<String>,
    /// The service that gets the reply to this command, or this reply.
    pub replyto: Option<String>,
    pub entity: Option<String>,
    pub subject: Option<String>,
    /// On a saga's command, and on the reply to it.
    pub sagastep: Option<String>,
    /// On a compensation: the command that it undoes, where the saga never heard whether that ran.
    pub undoes: Option<String>,
    /// A reply that has one is a refusal.
    pub reason: Option<String>,
    #[serde(flatten)]
    pub context: Context,
    #[serde(default)]
    pub data: Value,
    /// Every other attribute.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

/// Ids sort by their time, which keeps an index of them compact.
pub(crate) fn new_id() -> String {
    format!("{:014x}{}", Timestamp::now().as_microsecond(), random_hex(9))
}

pub(crate) fn check_name(service: &str) -> Result<(), Error> {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    match (1..=64).contains(&service.len()) && service.bytes().all(is_allowed) {
        true => Ok(()),
        false => Err(Error::Name(clipped(service))),
    }
}

fn is_deeper(value: &Value, depth: u8) -> bool {
    let mut members = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(Map::values));
    members.any(|member| depth == 0 || is_deeper(member, depth - 1))
}

pub(crate) fn clipped(reason: &str) -> String {
    reason[..reason.floor_char_boundary(MAX_REASON)].into()
}

/// What `service` knows a message by. It is stored, so this never changes.
pub(crate) fn key(service: &str, source: &str, id: &str) -> String {
    sha256(&format!("{service} {} {source}{id}", source.len()))[..32].into()
}

impl Envelope {
    /// With a new id, and the time.
    pub fn new(kind: Kind, r#type: &str) -> Self {
        static SERVER: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("HOSTNAME").ok());
        let (time, server) = (Some(Timestamp::now()), SERVER.clone());
        Self { id: new_id(), kind, r#type: r#type.into(), time, server, ..Self::default() }
    }

    pub(crate) fn notice(notice: Notice, reason: Option<&str>) -> Self {
        Self { reason: reason.map(clipped), ..Self::new(Kind::Notice, &notice.name()) }
    }

    /// The reply to this command, with its context.
    pub(crate) fn reply(&self, outcome: Result<Value, String>) -> Self {
        Self {
            replyto: self.replyto.clone(),
            entity: self.entity.clone(),
            subject: self.subject.clone(),
            sagastep: self.sagastep.clone(),
            reason: outcome.as_ref().err().map(|reason| clipped(reason)),
            context: self.sequel(),
            data: outcome.unwrap_or_default(),
            ..Self::new(Kind::Reply, &format!("{}.reply", self.r#type))
        }
    }

    /// The context of a message that follows from this one.
    pub fn sequel(&self) -> Context {
        Context { causationid: Some(self.id.clone()), ..self.context.clone() }
    }

    /// All but the data, without those that are not set.
    pub fn attributes(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut all)) = serde_json::to_value(self) else {
            unreachable!("an envelope is an object with string keys")
        };
        all.insert("specversion".into(), "1.0".into());
        all.insert("correlationid".into(), self.context.flowid.clone().into());
        all.retain(|name, value| name != "data" && !value.is_null());
        all
    }

    pub fn encode(&self) -> Result<Vec<u8>, Error> {
        if is_deeper(&self.data, MAX_DEPTH) {
            return Err(Error::Misuse(format!("a message's data may be nested {MAX_DEPTH} deep")));
        }
        let mut all = self.attributes();
        if !self.data.is_null() {
            all.entry("datacontenttype").or_insert("application/json".into());
            all.insert("data".into(), self.data.clone());
        }
        Some(serde_json::to_vec(&all)?).filter(|body| body.len() <= MAX_SIZE).ok_or(Error::TooLarge)
    }

    /// A message from elsewhere needs none of our extensions. Without a flow it opens one, of its own id.
    pub fn decode(body: &[u8]) -> Result<Self, Error> {
        if body.len() > MAX_SIZE {
            return Err(Error::TooLarge);
        }
        let undecodable = |cause: &dyn ToString| Error::Undecodable(clipped(&cause.to_string()));
        let mut message: Self =
            serde_json::from_slice(body).map_err(|error| undecodable(&error))?;
        let mut take = |name| Some(message.others.remove(name)?.as_str()?.to_owned());
        let (version, correlation, encoded) =
            (take("specversion"), take("correlationid"), take("data_base64"));
        if version.as_deref() != Some("1.0") {
            return Err(undecodable(&"its specversion must be \"1.0\""));
        } else if [&message.id, &message.source, &message.r#type].iter().any(|it| it.is_empty()) {
            return Err(undecodable(&"its id, source and type must not be empty"));
        }
        message.replyto.iter().chain(&message.destination).try_for_each(|name| check_name(name))?;
        if let Some(encoded) = encoded {
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|error| undecodable(&error))?;
            message.data = serde_json::from_slice(&bytes).map_err(|error| undecodable(&error))?;
        }
        if message.kind == Kind::Event && message.destination.is_some() {
            message.kind = Kind::Command;
        }
        message.context.flowid.get_or_insert_with(|| correlation.unwrap_or(message.id.clone()));
        Ok(message)
    }

    pub(crate) fn key(&self, service: &str) -> String {
        key(service, &self.source, &self.id)
    }

    /// The one service that it is for, unless it is for whoever subscribes.
    pub(crate) fn recipient(&self) -> Option<&str> {
        match self.kind {
            Kind::Command => self.destination.as_deref(),
            Kind::Reply => self.replyto.as_deref(),
            Kind::Event | Kind::Notice => None,
        }
    }

    pub(crate) fn is_timed_step(&self) -> bool {
        self.sagastep.is_some() && self.expirytime.is_some()
    }

    pub(crate) fn moves_a_saga(&self) -> bool {
        self.sagastep.is_some() && matches!(self.kind, Kind::Reply | Kind::Notice)
    }

    /// What a reply says.
    pub(crate) fn outcome(&self) -> Result<&Value, String> {
        self.reason.clone().map_or(Ok(&self.data), Err)
    }
}

/// No later try would read it either.
pub(crate) fn typed<T: DeserializeOwned>(data: &Value) -> Result<T, Failure> {
    T::deserialize(data)
        .map_err(|error| Failure::Fatal(format!("the data does not fit its type: {error}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn decode(patch: Value) -> Result<Envelope, String> {
        let mut message = json!({"specversion": "1.0", "id": "1", "source": "/a", "type": "t"});
        message.as_object_mut().unwrap().extend(patch.as_object().unwrap().clone());
        Envelope::decode(message.to_string().as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_foreign_message_gets_a_kind_and_a_flow_and_keeps_its_extensions() {
        let event = decode(json!({"subject": null, "data_base64": "WzFd", "rank": 3})).unwrap();
        assert_eq!(
            (event.kind, event.context.flowid.as_deref(), &event.data),
            (Kind::Event, Some("1"), &json!([1]))
        );
        assert_eq!(Envelope::decode(&event.encode().unwrap()).unwrap().others["rank"], 3);
        let command = decode(json!({"destination": "b", "correlationid": "f"})).unwrap();
        assert_eq!((command.kind, command.context.flowid.as_deref()), (Kind::Command, Some("f")));
    }

    #[test]
    fn a_malformed_trace_is_none() {
        for trace in [json!(7), json!({}), json!("00-1")] {
            let message = decode(json!({"traceparent": trace, "tracestate": trace})).unwrap();
            assert_eq!(message.context.span().traceparent(), None);
        }
    }

    #[test]
    fn what_is_refused_is_told_why() {
        let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
        for (patch, cause) in [
            (json!({"specversion": "0.3"}), "specversion"),
            (json!({"id": ""}), "must not be empty"),
            (json!({"time": "noon"}), "no CloudEvent"),
            (json!({"replyto": "a.b"}), "can't name a service"),
            (json!({"data": deep}), "recursion limit"),
            (json!({"data": "x".repeat(MAX_SIZE)}), "over 65536 bytes"),
        ] {
            assert!(decode(patch).unwrap_err().contains(cause), "{cause}");
        }
    }

    #[test]
    fn whatever_can_be_encoded_can_be_decoded() {
        let mut message = Envelope { source: "s".into(), ..Envelope::new(Kind::Event, "t") };
        for depth in 0..200 {
            assert_eq!(
                message.encode().map(|body| Envelope::decode(&body).unwrap()).is_ok(),
                depth <= 100
            );
            message.data = json!({"a": message.data});
        }
    }

    #[test]
    fn stored_keys_keep_their_spelling() {
        // printf 'a 2 bcd' | sha256sum
        assert_eq!(key("a", "bc", "d"), "cd9f3c16e71935522eff6a5881586cb3");
        assert_ne!(key("a", "b", "cd"), key("a", "bc", "d"));
    }
}
