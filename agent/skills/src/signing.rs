//! Signing packages with minisign, and the keys that are trusted.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use minisign::{KeyAlgorithm, KeyPair, PublicKey, PublicKeyBox, SecretKey, SecretKeyBox, SignatureBox};
use user_files::read_text;

use crate::package::{read_package, signature_beside};

/// A folder of minisign's public keys. Each file is named for its signer.
#[derive(Clone)]
pub struct TrustedKeys(pub PathBuf);

fn named(path: &Path, error: impl ToString) -> String {
    format!("{}: {}", path.display(), error.to_string())
}

fn without_blank_lines(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect()
}

fn public_key(path: &Path) -> Result<PublicKey, String> {
    let key =
        PublicKeyBox::from_string(&without_blank_lines(&read_text(path).map_err(|error| error.to_string())?))
            .and_then(PublicKeyBox::into_public_key);
    key.map_err(|_| named(path, "this is not a public key of minisign's"))
}

/// It is readable by its owner alone, and replaces no file.
fn write_new(path: &Path, text: &str) -> Result<(), String> {
    let write = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&draft, text)?;
        draft.persist_noclobber(path).map(drop).map_err(|refused| refused.error)
    };
    write().map_err(|error: std::io::Error| named(path, error))
}

impl TrustedKeys {
    /// Returns the name of its signer, which is that of `file` unless it was trusted already.
    pub fn add(&self, file: &Path) -> Result<String, String> {
        self.keep(&public_key(file)?, &file.file_stem().unwrap_or_default().to_string_lossy())
    }

    fn keep(&self, key: &PublicKey, signer: &str) -> Result<String, String> {
        if let Some((known, _)) = self.all().into_iter().find(|(_, known)| known.to_bytes() == key.to_bytes())
        {
            return Ok(known);
        }
        let path = self.0.join(format!("{signer}.pub"));
        if path.exists() {
            return Err(named(&path, "this is another key of that name; rename the new one"));
        }
        write_new(&path, &key.to_box().map_err(|error| error.to_string())?.into_string())
            .map(|()| signer.to_owned())
    }

    fn all(&self) -> Vec<(String, PublicKey)> {
        let files = self.0.read_dir().into_iter().flatten().flatten().map(|child| child.path());
        let open = |path: PathBuf| {
            let key = public_key(&path).inspect_err(|why| tracing::warn!("{why}")).ok()?;
            Some((path.file_stem()?.to_string_lossy().into_owned(), key))
        };
        files
            .filter(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("pub")))
            .filter_map(open)
            .collect()
    }

    /// Of the package at `path`, which holds `bytes`.
    pub(crate) fn signer(&self, path: &Path, bytes: &[u8]) -> Result<String, String> {
        let file = signature_beside(path);
        if !file.exists() {
            return Err(format!("it is not signed: {} is missing", file.display()));
        }
        let signature = SignatureBox::from_string(&without_blank_lines(
            &read_text(&file).map_err(|error| error.to_string())?,
        ));
        let signature = signature.map_err(|_| named(&file, "this is not a signature of minisign's"))?;
        let Some((signer, key)) = self.all().into_iter().find(|(_, key)| key.keynum() == signature.keynum())
        else {
            let id: String = signature.keynum().iter().rev().map(|byte| format!("{byte:02X}")).collect();
            return Err(format!(
                "its key, {id}, is not trusted; if you know its signer: harmonyrun skill trust KEY.pub"
            ));
        };
        let verified = minisign::verify(&key, &signature, Cursor::new(bytes), true, false, false);
        verified.map_err(|_| "it has been altered since it was signed".to_owned()).map(|()| signer)
    }

    /// Writes a new secret key to `path`, and trusts it. Returns the public key's file.
    pub fn make_own(&self, path: &Path, password: Option<String>) -> Result<PathBuf, String> {
        let pair = match password {
            Some(password) => KeyPair::generate_encrypted_keypair(KeyAlgorithm::Ed25519, Some(password)),
            None => KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519),
        };
        let pair = pair.map_err(|error| error.to_string())?;
        write_new(path, &pair.sk.to_box(None).map_err(|error| error.to_string())?.into_string())?;
        let id: String = pair.pk.keynum().iter().rev().map(|byte| format!("{byte:02X}")).collect();
        self.keep(&pair.pk, &id).map(|signer| self.0.join(format!("{signer}.pub")))
    }
}

/// Returns the signature's file.
pub fn sign(package: &Path, key_file: &Path, password: Option<String>) -> Result<PathBuf, String> {
    let text = without_blank_lines(&read_text(key_file).map_err(|error| error.to_string())?);
    let boxed = || SecretKeyBox::from(text.clone());
    let key = match (SecretKey::from_unencrypted_box(boxed()), password) {
        (Ok(key), _) => key,
        (Err(_), None) => {
            return Err(named(
                key_file,
                "this is no secret key, or needs its password in HARMONYRUN_SIGNING_PASSWORD",
            ));
        }
        (Err(_), password) => {
            SecretKey::from_box(boxed(), password).map_err(|error| named(key_file, error))?
        }
    };
    let signature = minisign::sign(None, &key, &read_package(package)?[..], None, None)
        .map_err(|error| named(package, error))?;
    let file = signature_beside(package);
    std::fs::write(&file, signature.into_string()).map_err(|error| named(&file, error)).map(|()| file)
}
