//! The manual points only at what exists.

use std::fs;
use std::path::{Path, PathBuf};

use emberwire_e2e::root;

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| match path.is_dir() && !path.ends_with("target") {
        true => files(&path, extension),
        false => Vec::from_iter(Some(path).filter(|it| it.extension() == Some(extension.as_ref()))),
    };
    entries.flat_map(below).collect()
}

#[test]
fn each_test_that_the_page_on_delivery_names_exists() {
    let sources = ["agent", "core", "tests"].iter().flat_map(|it| files(&root().join(it), "rs"));
    let code: String = sources.map(|path| fs::read_to_string(path).unwrap()).collect();
    let page = fs::read_to_string(root().join("docs/delivery.md")).unwrap();
    let is_name = |text: &&str| text.matches('_').count() >= 4 && !text.contains(' ');
    let names: Vec<_> = page.split('`').filter(is_name).collect();
    assert!(names.len() > 30, "{names:?}");
    let missing: Vec<_> = names.iter().filter(|it| !code.contains(&format!("fn {it}()"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn each_link_between_pages_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let words = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        let kept = words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        Some(kept.replace(' ', "-"))
    };
    let mut broken = Vec::new();
    for page in [files(&root().join("docs"), "md"), vec![root().join("README.md")]].concat() {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                |text: String| text.lines().filter_map(anchor).any(|it| it == heading);
            if !path.exists()
                || !heading.is_empty() && !fs::read_to_string(path).is_ok_and(has_heading)
            {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
