//! `verify`, `block`, `unblock` and `forget`. None lets a mistyped name pass in silence.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use kwaay_client::{Client, Contact, Error, Name};

use crate::notices::{notice, plural};

pub async fn verify(
    client: &Client,
    name: &str,
    accept: bool,
    theirs: Option<&str>,
    out: &mut impl Write,
) -> Result<()> {
    let Contact { name, safety_number, changed, held, .. } = client.verify(name).await?;
    let number = safety_number
        .context("this device does not know its own account yet; run `kwaay receive` first")?;
    writeln!(out, "{number}")?;
    if let Some(theirs) = theirs {
        ensure!(number.matches(theirs), Error::WrongSafetyNumber(name));
        notice("the numbers match");
    }
    if accept && changed {
        client.accept(name.as_str(), &number.to_string()).await?;
        let held = plural(held as usize, "held message");
        notice(format_args!("accepted this identity of {name} ({held}); run `kwaay receive`"));
    } else if accept {
        notice(format_args!("this identity of {name} is trusted already"));
    }
    Ok(())
}

pub async fn block(client: &Client, name: &str, out: &mut impl Write) -> Result<()> {
    let name = name.parse()?;
    let known = find(client, &name).await?.is_some();
    client.block(name.as_str()).await?;
    if !known {
        notice(format_args!("{name} was not a contact; if that is a typo, `kwaay unblock {name}`"));
    }
    Ok(writeln!(out, "blocked {name}")?)
}

pub async fn unblock(client: &Client, name: &str, out: &mut impl Write) -> Result<()> {
    let name = name.parse()?;
    let blocked = find(client, &name).await?.is_some_and(|contact| contact.blocked);
    ensure!(blocked, "{name} is not blocked; `kwaay status` shows who is");
    client.unblock(name.as_str()).await?;
    Ok(writeln!(out, "unblocked {name}")?)
}

pub async fn forget(client: &Client, name: &str, out: &mut impl Write) -> Result<()> {
    let name = name.parse()?;
    let known = find(client, &name).await?.is_some();
    client.forget(name.as_str()).await?;
    ensure!(known, "{name} is not a contact; `kwaay status` shows who is");
    Ok(writeln!(out, "forgot {name}")?)
}

async fn find(client: &Client, name: &Name) -> Result<Option<Contact>> {
    Ok(client.contacts().await?.into_iter().find(|contact| contact.name == *name))
}
