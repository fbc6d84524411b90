//! A folder or an archive as an artifact that an origin will take.

use std::path::Path;

use crate::archive::{Files, MAX_ARCHIVE};
use crate::content::{self, CODE_PUSH_SIGNATURE, EXPO_CONFIG, Protocol};
use crate::signing::Key;

/// Clients look for a signature in this folder only.
const CODE_PUSH_FOLDER: &str = "CodePush/";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("only a CodePush package is signed when it is packed; for Expo set expo.signingKey")]
    NotSigned,
    #[error("it is signed already; remove {CODE_PUSH_SIGNATURE}, or leave out the key")]
    SignedAlready,
    #[error("packed, it is larger than the limit of {} MiB", MAX_ARCHIVE >> 20)]
    TooLarge,
    #[error(transparent)]
    Content(#[from] content::Error),
    #[error(transparent)]
    Archive(#[from] crate::archive::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Packed {
    pub protocol: Protocol,
    /// Equal files give equal bytes.
    pub zip: Vec<u8>,
    /// An Expo export's app config, if it has one.
    pub expo_config: Option<serde_json::Value>,
}

/// The protocol that the files are for.
fn protocol_of(files: &Files) -> Protocol {
    let metadata = content::export_root(files).map(|root| format!("{root}{}", content::METADATA));
    let metadata = metadata.and_then(|path| files.read(&path).ok()).unwrap_or_default();
    if String::from_utf8_lossy(&metadata).contains("fileMetadata") {
        Protocol::Expo
    } else if content::has_bundle(files) {
        Protocol::CodePush
    } else {
        Protocol::Package
    }
}

pub fn pack(folder: &Path, protocol: Option<Protocol>, key: Option<&Key>) -> Result<Packed, Error> {
    let mut files = Files::new()?;
    files.add_folder(folder, "")?;
    let protocol = protocol.unwrap_or_else(|| protocol_of(&files));
    if protocol == Protocol::CodePush
        && !files.iter().all(|(it, _)| it.starts_with(CODE_PUSH_FOLDER))
    {
        files = Files::new()?;
        files.add_folder(folder, CODE_PUSH_FOLDER)?;
    }
    match key {
        Some(_) if protocol != Protocol::CodePush => return Err(Error::NotSigned),
        Some(_) if files.iter().any(|(path, _)| content::is_signature(path)) => {
            return Err(Error::SignedAlready);
        }
        Some(key) => {
            let signature = key.code_push_release(content::package_hash(&files));
            files.add(&format!("{CODE_PUSH_FOLDER}{CODE_PUSH_SIGNATURE}"), signature.as_bytes())?;
        }
        None => {}
    }
    describe(&files, protocol, None)
}

/// An archive keeps its bytes, and so its digest.
pub fn adopt(archive: Vec<u8>, protocol: Option<Protocol>) -> Result<Packed, Error> {
    let files = Files::unpack(std::io::Cursor::new(&archive))?;
    describe(&files, protocol.unwrap_or_else(|| protocol_of(&files)), Some(archive))
}

/// Makes the checks of an origin. `archive` is the one that the files came from.
fn describe(files: &Files, protocol: Protocol, archive: Option<Vec<u8>>) -> Result<Packed, Error> {
    let checked = content::check(protocol, files)?;
    let has_config = files.iter().any(|(path, _)| path.ends_with(EXPO_CONFIG));
    let expo_config = match checked.content {
        content::Content::Expo(export) if has_config => Some(export.config.into()),
        _ => None,
    };
    let zip = archive.or(checked.zip).map_or_else(|| files.zip(|_, _| true), Ok)?;
    if zip.len() as u64 > MAX_ARCHIVE {
        return Err(Error::TooLarge);
    }
    Ok(Packed { protocol, zip, expo_config })
}
