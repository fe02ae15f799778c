//! The file of a cluster's keys. New keys would lock out every client and token, so a loss is reported instead.

use std::path::Path;
use std::{fs, io};

use coracle_server::Pki;
use coracle_store::DataFolder;

use crate::{StartError, files};

pub fn read_or_make(folder: &DataFolder) -> Result<Pki, StartError> {
    // The kubeconfig is made from the keys.
    if [files::KEYS, files::KUBECONFIG].iter().any(|name| folder.path().join(name).exists()) {
        return read(folder.path());
    }
    let pki = Pki::generate()?;
    write(folder, &pki)?;
    Ok(pki)
}

pub fn read(folder: &Path) -> Result<Pki, StartError> {
    let path = folder.join(files::KEYS);
    fs::read_to_string(&path).and_then(|text| parse(&text)).map_err(|cause| StartError::Keys { path, cause })
}

pub fn parse(text: &str) -> io::Result<Pki> {
    let pki: Pki = serde_json::from_str(text)?;
    pki.verify().map_err(io::Error::other)?;
    Ok(pki)
}

pub fn write(folder: &DataFolder, pki: &Pki) -> Result<(), StartError> {
    Ok(folder.write(files::KEYS, &serde_json::json!(pki).to_string())?)
}
