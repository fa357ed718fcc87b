//! Work that goes to many devices.

use std::fs;

use anyhow::{Result, ensure};
use kwaay_client::{Client, MAX_BODY, StoreKey};
use kwaay_tests::Link;

use super::{SHORT, Sizes, until_done};
use crate::client::site::Site;

/// One text for many accounts of two devices: first with all the handshakes, and then without.
pub async fn group(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let (mut devices, mut names) = (Vec::new(), Vec::new());
    for &members in &sizes.members {
        while names.len() < members {
            let name = site.new_name();
            let first = site.bystander().register(&name).await?;
            devices.extend(link_more(site, &first, 1).await?.into_iter().chain([first]));
            names.push(name);
        }
        let mut sender = site.user().await?;
        for label in ["first_post", "post"] {
            let post = until_done(sender.send_to_many(&names, SHORT));
            site.measure(&format!("{label}_to_{members}"), post).await?;
            read_one_each(&devices).await?;
            sender.receive(0).await?;
        }
    }
    Ok(())
}

async fn read_one_each(devices: &[Client]) -> Result<()> {
    for device in devices {
        let unread = device.receive().await?;
        ensure!(unread.len() == 1, "{} got {} messages", device.address(), unread.len());
        unread.mark_read().await?;
    }
    Ok(())
}

/// A day after large messages to an absent account, with many devices on both sides. The server
/// still has them. The link is left out, as only the bytes are of interest.
pub async fn repost(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let (mut sender, name, more) = (site.user().await?, site.new_name(), sizes.pick(7, 1));
    let twin = Client::builder(&sender.folder, StoreKey::KeyFile).open().await?;
    link_more(site, &twin, more).await?;
    drop(twin);
    let peer = site.bystander().register(&name).await?;
    link_more(site, &peer, more).await?;
    let mebibytes = sizes.pick(40, 1);
    for _ in 0..mebibytes {
        sender.send(&[&name], MAX_BODY).await?;
    }
    // The next sync empties the store's log.
    sender.receive(0).await?;
    let files = fs::read_dir(&sender.folder)?.map(|file| Ok(file?.metadata()?.len()));
    site.samples.bytes(&format!("store_with_{mebibytes}mib"), files.sum::<Result<u64>>()? as usize);

    let seconds = 25 * 60 * 60;
    site.server.order(&format!("skip {seconds}")).await?;
    sender.skip(seconds).await?;
    let cost = site.cost(Link::default(), until_done(sender.receive(0))).await?;
    site.record_counts(&format!("repost_{mebibytes}mib"), &cost, 1.0);
    Ok(())
}

async fn link_more(site: &mut Site<'_>, first: &Client, count: usize) -> Result<Vec<Client>> {
    let mut devices = Vec::new();
    for _ in 0..count {
        let device = site.bystander().join(first.name().as_str()).await?;
        first.link(&device.link_code().to_string()).await?;
        device.sync().await?;
        devices.push(device);
    }
    Ok(devices)
}
