//! Calls in a process of their own, since a test cannot change its own environment safely.

use kwaay_client::{Error, connect};
use tokio::process::Command;

use crate::support::status;

/// `reached` if the real server answered, or else the fault or setting, and the error's text.
pub async fn call_with(variables: &[(&str, &str)], url: &str, authority: Option<&str>) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "environment::child", "--ignored", "--no-capture"]);
    for name in ["https_proxy", "all_proxy", "no_proxy", "ssl_cert_dir"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command.env("CALL_URL", url).envs(authority.map(|pem| ("CALL_AUTHORITY", pem)));
    let output = command.envs(variables.iter().copied()).output().await.unwrap();
    String::from_utf8(output.stderr).unwrap().trim().into()
}

#[tokio::test]
#[ignore = "other tests run it"]
async fn child() {
    let Ok(url) = std::env::var("CALL_URL") else { return };
    let authority = std::env::var("CALL_AUTHORITY").ok();
    match connect(&url, authority.as_deref().map(str::as_bytes)) {
        Ok(transport) => match status(&transport).await {
            Err(error) => eprintln!("{:?}: {error}", error.fault),
            answer => {
                crate::support::assert_reached(answer);
                eprintln!("reached");
            }
        },
        Err(Error::Settings(error)) => eprintln!("Setting::{:?}: {error}", error.setting),
        Err(error) => panic!("{error}"),
    }
}
