//! The small TVM models that tests run, compiled on first use by each real TVM.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use rustix::fs::{FlockOperation, flock};

use crate::Run;
use crate::tools::Tvm;

impl Tvm {
    /// The folder of what `fixtures/tvm_models.py` writes. It is kept under `target/`.
    #[track_caller]
    pub fn models(self) -> PathBuf {
        let script = crate::root().join("tests/e2e/fixtures/tvm_models.py");
        let mut hasher = DefaultHasher::new();
        fs::read(&script).expect("cannot read the script of the models").hash(&mut hasher);
        let cache = crate::root().join("target/tvm-models");
        let folder = cache.join(format!("{self:?}-{:016x}", hasher.finish()));

        fs::create_dir_all(&cache).expect("cannot create the cache of models");
        let lock = File::create(folder.with_extension("lock")).expect("cannot create a lock");
        flock(&lock, FlockOperation::LockExclusive).expect("cannot lock the cache of models");
        if !folder.exists() {
            let partial = folder.with_extension("partial");
            self.python().arg(script).arg(&partial).run().success();
            fs::rename(partial, &folder).expect("cannot keep the models");
        }
        folder
    }
}
