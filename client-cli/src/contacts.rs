//! `verify`, `block`, `unblock` and `forget`. None lets a mistyped name pass in silence.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use kwaay_client::{Client, Contact, Error, Name};

use crate::notices::notice;
use crate::text::plural;

pub async fn verify(
    client: &Client,
    name: &str,
    accept: bool,
    theirs: Option<&str>,
    out: &mut impl Write,
) -> Result<()> {
    let Contact { name, safety_number, changed, held, waiting, verified, .. } =
        client.verify(name).await?;
    let number = safety_number
        .context("this device does not know its own account yet; run `kwaay receive` first")?;
    writeln!(out, "{number}")?;
    ensure!(theirs.is_none_or(|theirs| number.matches(theirs)), Error::WrongSafetyNumber(name));
    if accept && changed {
        let waiting = plural(waiting as usize, "waiting message");
        notice(format_args!("{waiting} will go to this new identity of {name}"));
        client.accept(name.as_str(), &number.to_string()).await?;
        let held = plural(held as usize, "held message");
        notice(format_args!("accepted this identity of {name} ({held}); run `kwaay receive`"));
    } else if accept {
        notice(format_args!("this identity of {name} is trusted already"));
    }
    match theirs {
        Some(_) if name == *client.name() || (changed && !accept) => notice("the numbers match"),
        Some(theirs) => {
            client.mark_verified(name.as_str(), theirs).await?;
            notice(format_args!("the numbers match, and {name} is marked as verified"));
        }
        None if verified => notice(format_args!("{name} is marked as verified")),
        None => {}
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
    let contact = find(client, &name).await?;
    client.forget(name.as_str()).await?;
    let contact =
        contact.with_context(|| format!("{name} is not a contact; `kwaay status` shows who is"))?;
    if contact.blocked {
        notice(format_args!("{name} stays blocked until `kwaay unblock {name}`"));
    }
    Ok(writeln!(out, "forgot {name}")?)
}

async fn find(client: &Client, name: &Name) -> Result<Option<Contact>> {
    Ok(client.contacts().await?.into_iter().find(|contact| contact.name == *name))
}
