//! A throwaway certificate authority.

use std::path::PathBuf;
use std::process::Command;

use crate::{Scratch, program};

/// PEM files: `ca.crt`, and `server` and `client`, each as `.crt` and `.key` (PKCS #8). Both
/// certificates are for `localhost` and `127.0.0.1`.
pub struct Certificates(Scratch);

impl Certificates {
    /// Makes a new authority, and signs both certificates.
    pub fn generate() -> Self {
        let certificates = Self(Scratch::new());
        certificates.issue("ca", "");
        for name in ["server", "client"] {
            certificates.issue(
                name,
                "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
                 -addext subjectAltName=DNS:localhost,IP:127.0.0.1",
            );
        }
        certificates
    }

    /// The path of one of the files.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn issue(&self, name: &str, extra: &str) {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7 \
             -subj /CN=farlock-test-{name} -keyout {name}.key -out {name}.crt {extra}"
        );
        let mut openssl = Command::new(program("openssl", None));
        let output = openssl.args(arguments.split_whitespace()).current_dir(self.0.path()).output();
        let output = output.expect("openssl to run");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
