//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::path::PathBuf;

/// The password for a host, port, database and user, from `file` or else `~/.pgpass`.
pub(super) fn look_up(file: Option<&str>, login: [&str; 4]) -> Option<String> {
    let file = file.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata().ok()?) & 0o077 != 0 {
        tracing::warn!("ignoring the password file, since others may read it; chmod it to 600");
        return None;
    }
    find(&std::fs::read_to_string(file).ok()?, login)
}

fn find(text: &str, login: [&str; 4]) -> Option<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    let fits =
        |line: &Vec<String>| line.iter().zip(login).all(|(is, want)| is == "*" || is == want);
    lines.map(fields).filter(fits).find_map(|line| line.into_iter().nth(4))
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(next) = chars.next() {
        match next {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(chars.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_fits_counts() {
        let text = "#*:*:*:*:no\r\na:1\r\nb:*:*:*:other\r\na:*:db:me:x\\:y\\\\\r\n*:*:*:*:last";
        assert_eq!(super::find(text, ["a", "1", "db", "me"]).unwrap(), "x:y\\");
        assert_eq!(super::find(text, ["a", "1", "db", "you"]).unwrap(), "last");
    }
}
