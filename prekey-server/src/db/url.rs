//! A PostgreSQL URL, read as libpq reads it. No error repeats any part of it, since a mistyped
//! password can end up in any of them.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::percent_decode_str;

/// The parameters that are understood, each with the variable that stands in for it, if any.
const KEYWORDS: [(&str, &str); 26] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("load_balance_hosts", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

const ENCODE: &str = "write / ? @ & % in a password as %2F %3F %40 %26 %25";

/// A URL's parameters, with the environment's for those that it lacks. It is displayed as its
/// hosts and its database alone.
pub(super) struct Url {
    pub hosts: Vec<Host>,
    parameters: BTreeMap<&'static str, String>,
}

/// One place to try.
pub(super) struct Host {
    /// A DNS name, an IP address or a socket's folder. Empty for the local default.
    pub name: String,
    pub address: Option<std::net::IpAddr>,
    pub port: u16,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self, String> {
        let ours = |scheme: &str| matches!(&*scheme.to_lowercase(), "postgres" | "postgresql");
        let (_, rest) = (text.split_once("://").filter(|(scheme, _)| ours(scheme)))
            .ok_or("give a file's path or a postgres:// URL")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        if database.contains('@') {
            return Err(format!("the URL has an @ after its host; {ENCODE}"));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (names, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(split_port).unzip();

        let mut url = Self { hosts: Vec::new(), parameters: BTreeMap::new() };
        for (keyword, variable) in KEYWORDS.into_iter().filter(|(_, name)| !name.is_empty()) {
            url.set(keyword, std::env::var(variable).unwrap_or_default());
        }
        url.set("user", decode(user)?);
        url.set("password", decode(password)?);
        url.set("host", decode(&names.join(","))?);
        url.set("port", ports.join(","));
        url.set("dbname", decode(database.trim_end_matches('/'))?);
        for (number, pair) in (1..).zip(query.split('&').filter(|pair| !pair.is_empty())) {
            url.add(pair)?.ok_or_else(|| {
                let known = KEYWORDS.map(|(keyword, _)| keyword).join(", ");
                format!("parameter {number} of the URL is none of {known}; {ENCODE}")
            })?;
        }
        url.hosts = url.list_hosts()?;
        Ok(url)
    }

    /// A parameter's value, which is never empty.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.parameters.get(keyword).map(String::as_str)
    }

    /// The meaning of a parameter that is one of some words. The first is the default.
    pub fn choice<T: Copy>(&self, keyword: &str, words: &[(&str, T)]) -> Result<T, String> {
        let given = self.get(keyword).unwrap_or(words[0].0).trim();
        let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let words: Vec<_> = words.iter().map(|&(word, _)| word).collect();
            format!("{keyword} must be one of {}", words.join(", "))
        })
    }

    pub fn number(&self, keyword: &str) -> Result<Option<u32>, String> {
        let number = self.get(keyword).map(|text| text.trim().parse()).transpose();
        number.map_err(|_| format!("{keyword} must be a whole number"))
    }

    fn set(&mut self, keyword: &'static str, value: String) {
        if !value.is_empty() {
            self.parameters.insert(keyword, value);
        }
    }

    /// Takes in one `keyword=value`, if it is known.
    fn add(&mut self, pair: &str) -> Result<Option<()>, String> {
        let Some((key, value)) = pair.split_once('=') else { return Ok(None) };
        let (key, value) = (decode(key)?.to_lowercase(), decode(value)?);
        // sqlx's way to give one setting, so that an app can use one URL for both.
        if let Some(setting) = key.strip_prefix("options[").and_then(|key| key.strip_suffix(']')) {
            let value = value.replace('\\', "\\\\").replace(' ', "\\ ");
            let options = format!("{} -c {setting}={value}", self.get("options").unwrap_or(""));
            self.set("options", options);
            return Ok(Some(()));
        }
        let known = KEYWORDS.into_iter().find(|&(keyword, _)| keyword == key);
        Ok(known.map(|(keyword, _)| self.set(keyword, value)))
    }

    fn list_hosts(&self) -> Result<Vec<Host>, String> {
        let list = |keyword| Vec::from_iter(self.get(keyword).unwrap_or("").split(','));
        let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = names.len().max(addresses.len());
        let fits = |list: &[&str]| list == [""] || list.len() == count;
        if !(fits(&names) && fits(&addresses) && (ports.len() == 1 || fits(&ports))) {
            return Err("the URL's lists of hosts, addresses and ports differ in length".into());
        }
        let host = |at: usize| {
            let [name, address, port] =
                [&names, &addresses, &ports].map(|list| list.get(at).unwrap_or(&list[0]).trim());
            let address = (!address.is_empty()).then(|| address.parse()).transpose();
            let port = if port.is_empty() { Ok(5432) } else { port.parse() };
            Ok(Host {
                name: name.into(),
                address: address.or(Err("hostaddr must be an IP address"))?,
                port: port.map_err(|_| format!("a port of the URL is no number; {ENCODE}"))?,
            })
        };
        (0..count).map(host).collect()
    }
}

fn split_port(host: &str) -> (&str, &str) {
    match host.strip_prefix('[').and_then(|host| host.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => host.split_once(':').unwrap_or((host, "")),
    }
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| format!("the URL does not decode to text; {ENCODE}"))
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        write!(f, "postgres://{}/{}", hosts.join(","), self.get("dbname").unwrap_or(""))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.name, self.address, self.port) {
            ("", Some(address), port) => std::net::SocketAddr::new(address, port).fmt(f),
            ("", None, port) => write!(f, "localhost:{port}"),
            (name, _, port) if name.contains(':') => write!(f, "[{name}]:{port}"),
            (name, _, port) => write!(f, "{name}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_in_libpqs_manual_are_read() {
        for (text, shown) in [
            ("postgresql://h1:123,h2:456/db?target_session_attrs=any", "h1:123,h2:456/db"),
            ("POSTGRES://u:p@ss@h1,[::1]:7/my%20db/", "h1:5432,[::1]:7/my db"),
            ("postgresql:///db?host=a,b&port=5433", "a:5433,b:5433/db"),
            ("postgresql://%2Fvar%2Flib%2Fpostgresql:1/db", "/var/lib/postgresql:1/db"),
            ("postgres://h:1?dbname=db&user=me@cloud&", "h:1/db"),
        ] {
            assert_eq!(Url::parse(text).unwrap().to_string(), format!("postgres://{shown}"));
        }
        let url = Url::parse("postgres://u:a%2Fb+#:@h?options=-c%20a=b&options[c]=d e").unwrap();
        assert_eq!(url.get("password"), Some("a/b+#:"));
        assert_eq!(url.get("options"), Some("-c a=b -c c=d\\ e"));
        assert!(Url::parse("postgres:///?host=a,b,c&port=1,2").is_err());
    }
}
