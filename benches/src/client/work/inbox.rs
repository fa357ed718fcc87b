//! Receiving all that has piled up on the server.

use anyhow::Result;

use super::strangers::{Hub, greetings, now, stranger};
use super::{Sizes, until_done};
use crate::client::site::Site;

/// Many messages of a few bytes from one writer, received with their receipts sent.
pub async fn backlog(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let mut hub = Hub { device: site.user().await?, contacts: 0 };
    for &contacts in &sizes.contacts {
        let (suffix, to) = (hub.grow(site, contacts, sizes).await?, hub.device.address()?);
        for &count in &sizes.messages {
            let mut writer = stranger(site).await?;
            let mut session = writer.greet(&to, "0", now()).await?;
            let encrypt = |nth: usize| {
                Ok((Vec::new(), writer.encrypt(&mut session, &to, &nth.to_string(), now())?))
            };
            let messages = (1..count).map(encrypt).collect::<Result<Vec<_>>>()?;
            let (_, recipient) = writer.look_up(&to).await?;
            for page in messages.chunks(500) {
                writer.post_all(recipient.clone(), page.to_vec()).await?;
            }
            site.measure(
                &format!("receive_{count}{suffix}"),
                until_done(hub.device.receive(count)),
            )
            .await?;
        }
    }
    Ok(())
}

/// First messages from many strangers, most of them on shared prekeys.
pub async fn handshakes(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    for &count in &sizes.handshakes {
        let mut device = site.user().await?;
        greetings(site, &device, count).await?;
        site.measure(&format!("receive_{count}_first"), until_done(device.receive(count))).await?;
    }
    Ok(())
}
