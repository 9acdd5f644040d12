//! A resource that checks fences.

/// A number that holders read, add one to and write back.
#[derive(Debug, Default)]
pub struct Counter {
    newest_fence: i64,
    value: u64,
    accepted: u64,
}

impl Counter {
    /// Gives the value, and from now on refuses writes under an older fence.
    pub fn read(&mut self, fence: i64) -> u64 {
        self.newest_fence = self.newest_fence.max(fence);
        self.value
    }

    /// Says whether the write was accepted.
    pub fn write(&mut self, fence: i64, value: u64) -> bool {
        let accepted = fence >= self.newest_fence;
        if accepted {
            (self.newest_fence, self.value, self.accepted) = (fence, value, self.accepted + 1);
        }
        accepted
    }

    /// How many accepted writes the value does not show.
    pub fn lost_updates(&self) -> u64 {
        self.accepted - self.value
    }

    pub(crate) fn accepted(&self) -> u64 {
        self.accepted
    }
}
