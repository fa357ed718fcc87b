//! Accounts that only write to a measured device.

use std::time::SystemTime;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use kwaay_core::Time;
use kwaay_tests::Puppet;

use super::Sizes;
use crate::client::device::Device;
use crate::client::site::Site;

/// A device whose store is filled with contacts.
pub struct Hub<'a> {
    pub device: Device<'a>,
    pub contacts: usize,
}

impl Hub<'_> {
    /// Gives the end of the labels for this size, which is empty if there is no other.
    pub async fn grow(
        &mut self,
        site: &mut Site<'_>,
        contacts: usize,
        sizes: &Sizes,
    ) -> Result<String> {
        while self.contacts < contacts {
            let count = (contacts - self.contacts).min(500);
            greetings(site, &self.device, count).await?;
            self.device.receive(count).await?;
            self.contacts += count;
        }
        Ok(if sizes.contacts.len() > 1 { format!("_with_{contacts}") } else { String::new() })
    }
}

pub async fn greetings(site: &mut Site<'_>, to: &Device<'_>, count: usize) -> Result<()> {
    let to = &to.address()?;
    let greet = |_| {
        let stranger = stranger(site);
        async move { stranger.await?.greet(to, "hi", now()).await.map(drop) }
    };
    stream::iter(0..count).map(greet).buffer_unordered(16).try_collect().await
}

/// An account without a store, which is quick to make.
pub fn stranger(site: &mut Site<'_>) -> impl Future<Output = Result<Puppet>> + use<> {
    let (name, url, suite) = (site.new_name(), site.direct.clone(), site.args.suite);
    async move {
        Puppet::register(kwaay_client::connect(&url, None)?, &name, suite, now(), rand::random())
            .await
    }
}

pub fn now() -> Time {
    SystemTime::now().into()
}
