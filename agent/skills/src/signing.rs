//! Signs packages in the minisign format, and keeps the public keys that the user trusts.

use std::fs;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use minisign::{KeyAlgorithm, KeyPair, PublicKey, PublicKeyBox, SecretKey, SecretKeyBox, SignatureBox};
use user_files::{FileError, read_text};

use crate::PackageError;
use crate::package::{read_package, signature_path};

/// Why a key or a signature cannot be read, written or trusted.
#[derive(Debug, thiserror::Error)]
pub enum SigningError {
    /// A key or signature file cannot be read.
    #[error(transparent)]
    Read(#[from] FileError),
    /// This key or signature file cannot be written.
    #[error("{}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    /// This file does not hold a public key.
    #[error("{}: this is not a minisign public key", .0.display())]
    InvalidPublicKey(PathBuf),
    /// This file does not hold a secret key, or it is encrypted and no password was given.
    #[error("{}: this is not a secret key, or it needs its password in HARMONYRUN_SIGNING_PASSWORD", .0.display())]
    InvalidSecretKey(PathBuf),
    /// This file does not hold a signature.
    #[error("{}: this is not a minisign signature", .0.display())]
    InvalidSignature(PathBuf),
    /// A different key is already trusted under the name of this file.
    #[error("{}: another key already has this name; rename the new one", .0.display())]
    NameTaken(PathBuf),
    /// This signature file does not exist.
    #[error("it is not signed: {} is missing", .0.display())]
    Unsigned(PathBuf),
    /// The package was signed by the key with this id, which is not trusted.
    #[error("its key, {0}, is not trusted; if you know its signer, run: harmonyrun skill trust KEY.pub")]
    UntrustedKey(String),
    /// The signature does not match the package.
    #[error("it has been altered since it was signed")]
    Altered,
    /// The `minisign` library failed on this file, for example because the password is wrong.
    #[error("{}: {}", .0.display(), .1)]
    Minisign(PathBuf, minisign::PError),
}

/// A folder of minisign public keys. The name of each file, without `.pub`, is the name of its signer.
#[derive(Clone)]
pub struct TrustedKeys(pub PathBuf);

impl TrustedKeys {
    /// Trusts the public key in `file`, and returns its signer's name. That is the name of `file`, unless
    /// the key is already trusted under another name.
    pub fn add(&self, file: &Path) -> Result<String, SigningError> {
        self.store(&read_public_key(file)?, &file.file_stem().unwrap_or_default().to_string_lossy())
    }

    /// Writes a new secret key to `path`, and trusts its public key. Returns the path of the public key.
    pub fn generate_key(&self, path: &Path, password: Option<String>) -> Result<PathBuf, SigningError> {
        let failed = |error| SigningError::Minisign(path.to_owned(), error);
        let pair = match password {
            Some(password) => KeyPair::generate_encrypted_keypair(KeyAlgorithm::Ed25519, Some(password)),
            None => KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519),
        };
        let pair = pair.map_err(failed)?;
        write_private_file(path, &pair.sk.to_box(None).map_err(failed)?.into_string())?;
        let signer = self.store(&pair.pk, &format_key_id(pair.pk.keynum()))?;
        Ok(self.key_path(&signer))
    }

    /// Verifies the signature of the package at `path`, whose contents are `bytes`. Returns its signer.
    pub(crate) fn verify(&self, path: &Path, bytes: &[u8]) -> Result<String, SigningError> {
        let file = signature_path(path);
        if !file.exists() {
            return Err(SigningError::Unsigned(file));
        }
        let signature = SignatureBox::from_string(&read_minisign_file(&file)?)
            .map_err(|_| SigningError::InvalidSignature(file))?;
        let Some((signer, key)) = self.list().into_iter().find(|(_, key)| key.keynum() == signature.keynum())
        else {
            return Err(SigningError::UntrustedKey(format_key_id(signature.keynum())));
        };
        minisign::verify(&key, &signature, Cursor::new(bytes), true, false, false)
            .map_err(|_| SigningError::Altered)?;
        Ok(signer)
    }

    fn key_path(&self, signer: &str) -> PathBuf {
        self.0.join(format!("{signer}.pub"))
    }

    fn store(&self, key: &PublicKey, signer: &str) -> Result<String, SigningError> {
        if let Some((existing, _)) =
            self.list().into_iter().find(|(_, known)| known.to_bytes() == key.to_bytes())
        {
            return Ok(existing);
        }
        let path = self.key_path(signer);
        if path.exists() {
            return Err(SigningError::NameTaken(path));
        }
        let text = key.to_box().map_err(|error| SigningError::Minisign(path.clone(), error))?.into_string();
        write_private_file(&path, &text)?;
        Ok(signer.to_owned())
    }

    /// Returns each signer's name and key. An invalid key is skipped with a warning.
    fn list(&self) -> Vec<(String, PublicKey)> {
        let Ok(entries) = self.0.read_dir() else { return Vec::new() };
        let mut keys = Vec::new();
        for path in entries.flatten().map(|entry| entry.path()) {
            if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pub")) {
                continue;
            }
            match read_public_key(&path) {
                Ok(key) => {
                    keys.push((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), key))
                }
                Err(error) => tracing::warn!("{error}"),
            }
        }
        keys
    }
}

/// Signs `package` with the secret key in `key_file`, and returns the path of the signature. `password` is
/// used only if the key is encrypted.
pub fn sign(package: &Path, key_file: &Path, password: Option<String>) -> Result<PathBuf, PackageError> {
    let key = read_secret_key(key_file, password)?;
    let signature = minisign::sign(None, &key, &read_package(package)?[..], None, None)
        .map_err(|error| SigningError::Minisign(package.to_owned(), error))?;
    let file = signature_path(package);
    fs::write(&file, signature.into_string()).map_err(|error| SigningError::Write(file.clone(), error))?;
    Ok(file)
}

/// Formats a key's id as the `minisign` program shows it.
fn format_key_id(id: &[u8]) -> String {
    id.iter().rev().map(|byte| format!("{byte:02X}")).collect()
}

/// Reads a key or signature, and removes the blank lines and spaces that the library would reject.
fn read_minisign_file(path: &Path) -> Result<String, FileError> {
    let text = read_text(path)?;
    Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect())
}

fn read_public_key(path: &Path) -> Result<PublicKey, SigningError> {
    PublicKeyBox::from_string(&read_minisign_file(path)?)
        .and_then(PublicKeyBox::into_public_key)
        .map_err(|_| SigningError::InvalidPublicKey(path.to_owned()))
}

fn read_secret_key(path: &Path, password: Option<String>) -> Result<SecretKey, SigningError> {
    let text = read_minisign_file(path)?;
    if let Ok(key) = SecretKey::from_unencrypted_box(SecretKeyBox::from(text.clone())) {
        return Ok(key);
    }
    if password.is_none() {
        return Err(SigningError::InvalidSecretKey(path.to_owned()));
    }
    SecretKey::from_box(SecretKeyBox::from(text), password)
        .map_err(|error| SigningError::Minisign(path.to_owned(), error))
}

/// Writes a file that only its owner can read. It never replaces an existing file.
fn write_private_file(path: &Path, text: &str) -> Result<(), SigningError> {
    let failed = |error| SigningError::Write(path.to_owned(), error);
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(failed)?;
    let temporary = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
    fs::write(&temporary, text).map_err(failed)?;
    temporary.persist_noclobber(path).map_err(|error| failed(error.error))?;
    Ok(())
}
