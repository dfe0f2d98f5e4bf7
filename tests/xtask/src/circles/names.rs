//! The names that one module defines, imports and mentions.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// A path such as `crate::wire::Tag`, split at each `::`.
pub type Segments = Vec<String>;

/// What a module's own items say. A `use` inside a function counts as one of the module.
#[derive(Default)]
pub struct Names {
    /// Its items, apart from modules.
    pub defined: BTreeSet<String>,
    /// What each imported name stands for. Namespaces and `cfg` allow more than one meaning.
    pub imported: BTreeMap<String, Vec<Segments>>,
    /// The paths in front of each `::*`.
    pub globs: Vec<Segments>,
    /// Every path in its `use` items, types, expressions and macro calls.
    pub mentioned: BTreeSet<Segments>,
}

impl Names {
    pub fn of(items: &[Item]) -> Self {
        let mut names = Self::default();
        for item in items.iter().filter(|item| !matches!(item, Item::Mod(_))) {
            names.defined.extend(name_of(item).map(ToString::to_string));
            names.visit_item(item);
        }
        names
    }

    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |last: &syn::Ident| -> Segments {
            let is_prefix_itself = last == "self" && !prefix.is_empty();
            prefix.iter().cloned().chain((!is_prefix_itself).then(|| last.to_string())).collect()
        };
        match tree {
            UseTree::Path(path) => self.add_use(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Name(name) => self.add_import(with(&name.ident), None),
            UseTree::Rename(name) => self.add_import(with(&name.ident), Some(&name.rename)),
            UseTree::Glob(_) => {
                self.globs.push(prefix.to_vec());
                self.mentioned.insert([prefix, &["*".into()]].concat());
            }
        }
    }

    fn add_import(&mut self, path: Segments, alias: Option<&syn::Ident>) {
        if let Some(name) = alias.map(ToString::to_string).or_else(|| path.last().cloned()) {
            self.imported.entry(name).or_default().push(path.clone());
        }
        self.mentioned.insert(path);
    }

    /// A macro's input has no fixed grammar, so any identifiers joined by `::` count as a path.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Segments> = Vec::new();
        let mut colons = 0;
        for token in tokens {
            match (&token, paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.add_tokens(group.stream()),
                _ => {}
            }
            let is_colon = matches!(token, TokenTree::Punct(mark) if mark.as_char() == ':');
            colons = if is_colon { colons + 1 } else { 0 };
        }
        self.mentioned.extend(paths);
    }
}

impl Visit<'_> for Names {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentioned.insert(path.segments.iter().map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}
