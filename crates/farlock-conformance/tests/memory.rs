//! The suite on the memory backend.

use farlock_conformance::Store;
use farlock_core::backend::Backend;
use farlock_core::memory::Memory;

struct InMemory(Memory);

impl Store for InMemory {
    fn backend(&self) -> Box<dyn Backend> {
        Box::new(self.0.clone())
    }

    fn stored_records(&self, namespace: &str) -> Option<usize> {
        Some(self.0.stored_names(namespace))
    }
}

farlock_conformance::suite!(memory, InMemory(Memory::new()));
