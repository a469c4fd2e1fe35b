//! All reading from disk.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use pgheadroom_budget::Source;

use crate::error::{Error, Result};
use crate::value::Text;

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_FOLDER_DEPTH: usize = 64;

/// Folders of other people's code or of build output, which would repeat or contradict the team's own files.
const FOREIGN_FOLDERS: &[&str] = &["node_modules", "target", "vendor", "venv", "site-packages", "__pycache__"];

/// Hidden folders are passed over too, except those in which teams keep manifests.
const HIDDEN_BUT_OURS: &[&str] = &[".k8s", ".kubernetes", ".deploy", ".helm", ".docker"];

/// Reads a file, or standard input for `-`, as UTF-8, or as UTF-16 if it starts with that byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let at = Source::named(&display(path));
    let failed = |error: std::io::Error| Error::new(&at, format!("cannot be read: {error}"));
    let too_large = || Error::new(&at, format!("larger than the limit of {} MiB for one file", MAX_FILE_BYTES >> 20));
    let reader: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        let file = File::open(path).map_err(failed)?;
        if file.metadata().map_err(failed)?.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        Box::new(file)
    };
    let mut bytes = Vec::new();
    if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(failed)? as u64 > MAX_FILE_BYTES {
        return Err(too_large());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn display(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "<stdin>".to_owned(),
        _ => path.strip_prefix(".").unwrap_or(path).display().to_string(),
    }
}

pub(crate) fn load(path: &Path) -> Result<Text> {
    let name = display(path);
    Ok(Text {
        content: read_text(path)?.into(),
        start: Source::line(&name.as_str().into(), 1),
        verbatim: true,
        path: path.canonicalize().ok().filter(|_| path != Path::new("-")),
        name,
    })
}

/// The path of something that `file` refers to, if it exists. Absolute paths are not followed: they name files of the
/// machine where the fleet runs, not of this one.
pub(crate) fn beside(file: &Text, reference: &str) -> Option<PathBuf> {
    file.path.as_ref().filter(|_| Path::new(reference).is_relative())?;
    let path: PathBuf = Path::new(&*file.start.file).parent()?.join(reference).components().collect();
    path.exists().then_some(path)
}

/// The file that `file` refers to, or `None` if it is not there.
pub(crate) fn load_beside(file: &Text, reference: &str) -> Result<Option<Text>> {
    beside(file, reference).filter(|path| path.is_file()).map(|path| load(&path)).transpose()
}

/// The files in a folder, down to `depth` levels if given, in the order of their names.
pub(crate) fn list(folder: &Path, depth: Option<usize>) -> Result<Vec<PathBuf>> {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).max_depth(depth.unwrap_or(MAX_FOLDER_DEPTH));
    let wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let foreign =
            FOREIGN_FOLDERS.contains(&&*name) || (name.starts_with('.') && !HIDDEN_BUT_OURS.contains(&&*name));
        entry.depth() == 0 || !entry.file_type().is_dir() || !foreign
    };
    let mut files = Vec::new();
    for entry in walk.sort_by_file_name().into_iter().filter_entry(wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            // A link that loops or dangles hides no file.
            Err(error) if error.loop_ancestor().is_some() || error.path().is_some_and(|path| !path.exists()) => {}
            Err(error) => {
                let at = Source::named(&display(error.path().unwrap_or(folder)));
                return Err(Error::new(&at, format!("cannot be read: {}", std::io::Error::from(error).kind())));
            }
        }
    }
    Ok(files)
}
