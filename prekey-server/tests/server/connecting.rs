//! The ways to PostgreSQL: its URLs, TLS and a pooler.

use kwaay_server::{Location, WakeUrl};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::{
    Backend, Cluster, Database, Process, a_post_wakes_a_poll, command, empty_database,
    free_address, host_of, listening, password_of, program, psql,
};

/// Opens a database, and returns the error if that fails.
async fn open(url: &str, variables: &[(&str, &str)]) -> Result<(), String> {
    let mut invite = command(&["invite", "--create", "--database", url]);
    let output = invite.envs(variables.iter().copied()).output().await.unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[tokio::test]
async fn no_secret_of_a_url_is_ever_shown() {
    let (folder, host) = (tempfile::tempdir().unwrap(), free_address());
    for url in [
        "postgres://me:SECRET@HOST/db",
        "postgres://HOST/db?password=SECRET&sslpassword=SECRET&options=-cSECRET",
        "postgres://HOST/db?password=a&SECRET=SECRET",
        "postgres://HOST/db?sslmode=SECRET",
        "postgres://HOST/db?sslrootcert=SECRET",
        "postgres://HOST/db?connect_timeout=SECRET",
        "postgres://me:1/SECRET@HOST/db",
        "postgres://me:a@SECRET/a@HOST/db",
        "postgres://me:a@SECRET?SECRET@HOST/db",
        "postgres://me:SECRET#a@HOST/db",
        "postgres://me:SECRET%ff@HOST/db",
        "postgres://me:SECRET/db",
        "postgres:/me:SECRET@HOST/db",
        "mysql://me:SECRET@HOST/db",
        "me:SECRET@HOST/db",
        "host=HOST password=SECRET",
    ] {
        let url = url.replace("HOST", &host.to_string());
        let mut said = format!("{0} {0:?}", Location::from(&url));
        for arguments in [
            &["serve", "--log-level", "debug", "--database", &url][..],
            &["invite", "--create", "--database", &url],
            &["copy", &url],
            &[&url],
            &["serve", "--listen", &url],
            &["serve", "--wake-url", &url],
        ] {
            let output = command(arguments).current_dir(&folder).output().await.unwrap();
            assert!(!output.status.success(), "{arguments:?}");
            said += str::from_utf8(&[output.stdout, output.stderr].concat()).unwrap();
        }
        assert!(!said.to_uppercase().contains("SECRET"), "{url}: {said}");
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0, "none was taken for a file");

    let hook = format!("http://SECRET:SECRET@{host}/SECRET?SECRET");
    assert!(!format!("{:?}", hook.parse::<WakeUrl>().unwrap()).contains("SECRET"));
    let database = Database::new(Backend::Postgres).await;
    let url = format!("{}&sslpassword=SECRET", database.location);
    let server = Process::start(&url, &["--wake-url", &hook, "--log-level", "trace"]).await;
    let bob = server.account("bob").await;
    bob.post(&bob, &[&crate::support::letter(1)]).await.unwrap();
    crate::support::until(async || server.log().contains("the wake URL failed")).await;
    assert!(!server.log().contains("SECRET") && !server.log().contains(password_of(&url)));
}

#[cfg(unix)]
#[tokio::test]
async fn a_password_can_come_from_the_environment_or_a_file() {
    use std::os::unix::fs::PermissionsExt;

    let (url, home) = (empty_database().await, tempfile::tempdir().unwrap());
    let (password, port) = (password_of(&url), host_of(&url).port());
    let bare = url.replace(&format!(":{password}"), "");
    let at_home = [("HOME", home.path().to_str().unwrap())];
    assert!(open(&bare, &at_home).await.unwrap_err().contains("password"));
    open(&bare, &[("PGPASSWORD", password)]).await.unwrap();

    let file = home.path().join(".pgpass");
    std::fs::write(&file, format!("*:1:*:*:wrong\n127.0.0.1:{port}:*:kwaay:{password}\n")).unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    open(&bare, &at_home).await.unwrap();
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[tokio::test]
async fn tls_options_mean_what_they_do_to_libpq() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let (ours, key) = (authority("ours"), KeyPair::generate().unwrap());
    let issued = CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &ours);
    write("server.crt", issued.unwrap().pem());
    write("server.key", key.serialize_pem());
    let (right, wrong) = (write("right", ours.pem()), write("wrong", authority("other").pem()));
    let marked = write("marked", format!("\u{feff}{}", ours.pem()));
    let cluster = Cluster::with(&["--tls", folder.path().to_str().unwrap()]).await;
    let scram =
        "SET password_encryption = 'scram-sha-256'; CREATE USER bound SUPERUSER PASSWORD 'x'";
    psql(&cluster.url, scram).await;

    let by_address = cluster.url.clone();
    let by_name = cluster.url.replace("127.0.0.1", "localhost");
    let bound = format!("postgres://bound:x@{}/postgres", host_of(&cluster.url));
    let plain = empty_database().await;
    for (url, query, refusal) in [
        (&by_name, format!("sslmode=verify-full&sslrootcert={right}"), None),
        (&by_name, format!("sslmode=verify-full&sslrootcert={marked}"), None),
        (&by_name, "sslrootcert=system".into(), None),
        (&by_address, format!("sslmode=verify-ca&sslrootcert={right}"), None),
        (&by_address, "sslmode=require".into(), None),
        (&bound, "channel_binding=require".into(), None),
        (&by_name, format!("sslmode=verify-full&sslrootcert={wrong}"), Some("UnknownIssuer")),
        (&by_name, format!("sslmode=require&sslrootcert={wrong}"), Some("UnknownIssuer")),
        (&by_name, format!("sslrootcert={wrong}"), Some("UnknownIssuer")),
        (
            &by_address,
            format!("sslmode=verify-full&sslrootcert={right}"),
            Some("not valid for name"),
        ),
        (&by_name, "sslmode=verify-ca".into(), Some("needs sslrootcert")),
        (&by_name, "sslmode=require&sslrootcert=system".into(), Some("verify-full")),
        (&by_name, "sslmod=verify-full".into(), Some("parameter 1 of the URL")),
        (&by_name, "sslcrl=revoked.pem".into(), Some("not supported")),
        (&by_name, "channel_binding=require".into(), Some("channel binding")),
        (&bound, "channel_binding=require&sslmode=disable".into(), Some("channel binding")),
        (&plain, "sslmode=require".into(), Some("does not support TLS")),
    ] {
        // The system trusts the server's authority, which must count only where it is asked to.
        let system = [("SSL_CERT_FILE", &*right), ("HOME", folder.path().to_str().unwrap())];
        match (open(&format!("{url}?{query}"), &system).await, refusal) {
            (Ok(()), None) => {}
            (Err(error), Some(words)) if error.contains(words) => {}
            (outcome, _) => panic!("{query}: {outcome:?}"),
        }
    }
}

#[cfg(unix)]
#[tokio::test]
async fn two_servers_work_through_a_stock_pgbouncer() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let (url, address) = (empty_database().await, free_address());
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    let [users, config, log] = ["users", "config", "log"].map(|name| folder.path().join(name));
    std::fs::write(&users, format!("\"kwaay\" \"{}\"\n", password_of(&url))).unwrap();
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {}\nunix_socket_dir =\nauth_type = md5\nauth_file = {}\n",
        host_of(&url).port(),
        address.port(),
        users.display()
    );
    std::fs::write(&config, settings).unwrap();
    let mut pgbouncer = program("pgbouncer").await;
    if config.metadata().unwrap().uid() == 0 {
        pgbouncer.args(["-u", "nobody"]);
    }
    let _pgbouncer = listening(pgbouncer.arg(config), address, &log).await;

    let url = url.replace(&host_of(&url).to_string(), &address.to_string());
    // The second time, PgBouncer hands out connections that have been used.
    for round in 0..2 {
        let (mut one, mut other) = tokio::join!(Process::patient(&url), Process::patient(&url));
        let bob = one.account(&format!("bob{round}")).await;
        a_post_wakes_a_poll(&other, &one, &bob).await;
        assert_eq!(other.http.get("/readyz").await.0, 200);
        assert!(one.terminate().await && other.terminate().await);
        assert!(!(one.log() + &other.log()).contains("ERROR"));
    }
}
