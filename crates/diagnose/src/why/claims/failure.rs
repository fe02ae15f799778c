//! What a kubelet says when a step with a volume fails.

use std::fmt;

use crate::why::prose;

/// `MountVolume.SetUp failed for volume "data" : CAUSE`, and its like.
pub struct VolumeFailure<'a> {
    step: &'a str,
    pub volume: &'a str,
    cause: &'a str,
}

impl<'a> VolumeFailure<'a> {
    pub fn parse(message: &'a str) -> Option<Self> {
        let (step, rest) = message.split_once(" failed for volume \"")?;
        let (volume, rest) = rest.split_once('"')?;
        Some(Self { step, volume, cause: rest.split_once(" : ")?.1 })
    }

    /// The CSI driver that the node did not know.
    pub fn unknown_driver(&self) -> Option<&'a str> {
        Some(self.cause.split_once("driver name ")?.1.split_once(" not found in the list")?.0)
    }
}

impl fmt::Display for VolumeFailure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.step;
        match self.cause.split_once("rpc error: code = ").and_then(|(_, answer)| answer.split_once(" desc = ")) {
            Some((code, words)) => {
                write!(f, "the call to its driver in {step} ends with {code}: {}", prose::quoted(words))
            }
            None => write!(f, "{step} fails: {}", prose::quoted(self.cause)),
        }
    }
}
