//! The module trees of the crates under a folder, and which module defines what a path names.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::{Context, Result};
use syn::{Expr, ExprLit, Item, ItemMod, Lit};

use super::names::Names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleId(usize);

pub struct Module {
    /// An inline module has the file of the module around it.
    pub file: PathBuf,
    pub names: Names,
    parent: Option<ModuleId>,
    children: BTreeMap<String, ModuleId>,
}

/// What a path names.
#[derive(Clone, Copy)]
enum Meaning {
    Module(ModuleId),
    ItemOf(ModuleId),
}

/// The names that are being looked up. Imports can lead back to where they start.
type Pending = Vec<(ModuleId, String)>;

#[derive(Default)]
pub struct Modules(Vec<Module>);

impl Index<ModuleId> for Modules {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.0[id.0]
    }
}

impl Modules {
    /// Reads every Rust file under `folder`. One that no `mod` item names is the root of a crate.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut files = rust_files(folder)?;
        // Parents come before their children.
        files.sort_by_key(|file| {
            (file.components().count(), !file.ends_with("lib.rs") && !file.ends_with("main.rs"))
        });
        let mut modules = Self::default();
        for file in files {
            if modules.0.iter().all(|module| module.file != file) {
                modules.add_file(&file, &file.with_file_name(""), None)?;
            }
        }
        Ok(modules)
    }

    pub fn ids(&self) -> impl Iterator<Item = ModuleId> {
        (0..self.0.len()).map(ModuleId)
    }

    /// `module` itself, and then each module around it up to the crate's root.
    pub fn ancestors(&self, module: ModuleId) -> impl Iterator<Item = ModuleId> {
        iter::successors(Some(module), |&inner| self[inner].parent)
    }

    /// Whether `module` is `outer`, or is nested in it.
    pub fn is_within(&self, module: ModuleId, outer: ModuleId) -> bool {
        self.ancestors(module).any(|ancestor| ancestor == outer)
    }

    /// The module that is the whole of the file in which `module` lies.
    pub fn file_module(&self, module: ModuleId) -> ModuleId {
        let in_file = |&outer: &ModuleId| self[outer].file == self[module].file;
        self.ancestors(module).take_while(in_file).last().unwrap_or(module)
    }

    /// The modules that define the item which `path` names in `module`, behind any re-exports.
    /// There are none for a module, a local variable, or an item of another crate.
    pub fn definers(&self, module: ModuleId, path: &[String]) -> BTreeSet<ModuleId> {
        let meanings = self.resolve(module, path, &mut Pending::new()).into_iter();
        let definer = |meaning| match meaning {
            Meaning::ItemOf(definer) => Some(definer),
            Meaning::Module(_) => None,
        };
        meanings.filter_map(definer).collect()
    }

    fn resolve(&self, module: ModuleId, path: &[String], pending: &mut Pending) -> Vec<Meaning> {
        let mut meanings = vec![Meaning::Module(module)];
        for name in path {
            // What follows an item is its variant or associated item, and lies in the same file.
            let inner = meanings.iter().find_map(|meaning| match meaning {
                Meaning::Module(inner) => Some(*inner),
                Meaning::ItemOf(_) => None,
            });
            let Some(inner) = inner else { break };
            meanings = match name.as_str() {
                "crate" => self.ancestors(inner).last().map(Meaning::Module).into_iter().collect(),
                "super" => self[inner].parent.map(Meaning::Module).into_iter().collect(),
                "self" => vec![Meaning::Module(inner)],
                "*" => vec![Meaning::ItemOf(inner)],
                _ => self.look_up(inner, name, pending),
            };
        }
        meanings
    }

    fn look_up(&self, module: ModuleId, name: &str, pending: &mut Pending) -> Vec<Meaning> {
        let Module { names, children, .. } = &self[module];
        let mut meanings = Vec::from_iter(children.get(name).copied().map(Meaning::Module));
        meanings.extend(names.defined.contains(name).then_some(Meaning::ItemOf(module)));
        let key = (module, name.to_owned());
        if pending.contains(&key) {
            return meanings;
        }
        pending.push(key);
        for path in names.imported.get(name).into_iter().flatten() {
            meanings.extend(self.resolve(module, path, pending));
        }
        if meanings.is_empty() && !names.imported.contains_key(name) {
            for glob in &names.globs {
                for source in self.resolve(module, glob, pending) {
                    if let Meaning::Module(source) = source {
                        meanings.extend(self.look_up(source, name, pending));
                    }
                }
            }
        }
        pending.pop();
        meanings
    }

    /// Adds the module in `file`, whose children's files lie in `folder`.
    fn add_file(
        &mut self,
        file: &Path,
        folder: &Path,
        parent: Option<ModuleId>,
    ) -> Result<ModuleId> {
        let cannot_read = || format!("cannot read {}", file.display());
        let text = fs::read_to_string(file).with_context(cannot_read)?;
        self.add(file, folder, parent, &syn::parse_file(&text).with_context(cannot_read)?.items)
    }

    fn add(
        &mut self,
        file: &Path,
        folder: &Path,
        parent: Option<ModuleId>,
        items: &[Item],
    ) -> Result<ModuleId> {
        let id = ModuleId(self.0.len());
        let names = Names::of(items);
        self.0.push(Module { file: file.into(), names, parent, children: BTreeMap::new() });
        for item in items {
            let Item::Mod(child) = item else { continue };
            let name = child.ident.to_string();
            let inner = folder.join(name.trim_start_matches("r#"));
            let child = if let Some((_, items)) = &child.content {
                self.add(file, &inner, Some(id), items)?
            } else if let Some(path) = path_attribute(child) {
                let file = file.with_file_name(path);
                self.add_file(&file, &file.with_file_name(""), Some(id))?
            } else {
                let mod_rs = Some(inner.join("mod.rs")).filter(|file| file.exists());
                self.add_file(&mod_rs.unwrap_or(inner.with_extension("rs")), &inner, Some(id))?
            };
            self.0[id.0].children.insert(name, child);
        }
        Ok(id)
    }
}

fn path_attribute(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

/// Every `.rs` file under `folder`, apart from those in hidden and `target` folders.
fn rust_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() && !name.starts_with('.') && name != "target" {
            files.extend(rust_files(&entry.path())?);
        } else if name.ends_with(".rs") {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}
