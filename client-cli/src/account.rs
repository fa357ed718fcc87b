//! The account's devices, and its end.

use std::io::Write;

use anyhow::{Result, ensure};
use kwaay_client::{Client, Name};

use crate::notices::notice;
use crate::text;

pub fn show_code(client: &Client, out: &mut impl Write) -> Result<()> {
    writeln!(out, "{}", client.link_code())?;
    notice("within an hour, run `kwaay link --approve` with this code on a device of the account");
    Ok(())
}

pub async fn approve(client: &Client, code: &str, out: &mut impl Write) -> Result<()> {
    writeln!(out, "linked device {}", client.link(code).await?.number)?;
    notice("run `kwaay receive` on it, and check that `kwaay status` shows the same code on both");
    Ok(())
}

pub async fn unlink(
    client: &Client,
    number: u32,
    resend: bool,
    out: &mut impl Write,
) -> Result<()> {
    client.unlink(number).await?;
    writeln!(out, "unlinked device {number}")?;
    for device in client.status().await?.devices {
        if device.linked_by == Some(number) && device.number != client.address().device {
            notice(format_args!(
                "it had linked device {}, which stays; if that is not yours, run `kwaay unlink {}`",
                text::device(&device),
                device.number
            ));
        }
    }
    if resend {
        for message in client.resend_from(number).await? {
            writeln!(out, "{} {}", message.state, message.id)?;
        }
    }
    Ok(())
}

pub async fn label(
    client: &Client,
    number: Option<u32>,
    label: &str,
    out: &mut impl Write,
) -> Result<()> {
    let number = number.unwrap_or(client.address().device);
    client.set_label(number, label).await?;
    Ok(writeln!(out, "labelled device {number}")?)
}

pub async fn proceed(client: &Client, out: &mut impl Write) -> Result<()> {
    // The pins may be in the mailbox, and then nothing has to be taken on trust.
    client.sync_messages().await?;
    client.proceed_without_account().await?;
    writeln!(out, "this device no longer waits for the account's pins and blocks")?;
    notice("run `kwaay receive`, and compare safety numbers with `kwaay verify`");
    Ok(())
}

pub async fn delete(client: &Client, name: &str, out: &mut impl Write) -> Result<()> {
    let own = client.name();
    ensure!(name.parse::<Name>()? == *own, "this account is {own}, not {name:?}");
    client.delete_account().await?;
    writeln!(out, "deleted {own}")?;
    notice("its keys and unread messages stay in this device's folder until you remove that");
    Ok(())
}
