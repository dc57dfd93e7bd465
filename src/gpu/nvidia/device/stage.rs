//! How far a device has come with attaching to the driver.

use crate::gpu::nvidia::api::Api;
use crate::gpu::nvidia::rendezvous::Rendezvous;
use crate::gpu::{Error, Result};

#[derive(Default)]
pub enum Stage {
    /// The program has not loaded the driver, and so has no GPU.
    #[default]
    AwaitsLibrary,
    /// The driver would not attach, or the process cannot use it.
    Refused,
    /// The API is to be initialized when the rendezvous is due. Until then there can be no context.
    AwaitsRendezvous(Api, Rendezvous),
    Attached(Api),
}

impl Stage {
    pub fn api_mut(&mut self) -> Option<&mut Api> {
        match self {
            Self::AwaitsLibrary | Self::Refused => None,
            Self::AwaitsRendezvous(api, _) | Self::Attached(api) => Some(api),
        }
    }

    /// The API, for a request that cannot be served without it.
    pub fn require_api(&mut self) -> Result<&mut Api> {
        let missing = || Error::Request("the program has not loaded the NVIDIA driver".into());
        self.api_mut().ok_or_else(missing)
    }

    /// Initializes the API, if the stage was waiting to do so.
    pub fn end_rendezvous(&mut self) -> Result<()> {
        match std::mem::take(self) {
            Self::AwaitsRendezvous(api, _) => {
                *self = Self::Attached(api);
                self.require_api()?.initialize().map_err(Error::lost)
            }
            other => {
                *self = other;
                Ok(())
            }
        }
    }
}
