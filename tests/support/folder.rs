//! The files of a data folder, to compare, damage and put back.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// Contents by name. Subfolders are left out.
pub type Files = BTreeMap<String, Vec<u8>>;

pub fn read(folder: &Path) -> Files {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

/// Makes `folder` hold these files and nothing else.
pub fn replace(folder: &Path, files: &Files) {
    if folder.exists() {
        fs::remove_dir_all(folder).unwrap();
    }
    fs::create_dir(folder).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
}
