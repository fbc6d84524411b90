//! The template of a request's path, which names its span. A page from memory never meets the router, which knows it too.

use std::sync::LazyLock;

static ALL: LazyLock<Vec<String>> =
    LazyLock::new(|| super::operations().1.paths.paths.into_keys().collect());

pub fn of(path: &str) -> Option<&'static str> {
    let fits = |template: &&String| {
        let mut segments = path.split('/');
        let fits = |wanted: &str| {
            segments.next().is_some_and(|it| it == wanted || wanted.starts_with('{'))
        };
        template.split('/').all(fits) && segments.next().is_none()
    };
    ALL.iter().filter(fits).min_by_key(|it| it.matches('{').count()).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_finds_its_own_template_and_no_other_finds_any() {
        assert!(ALL.len() > 20);
        for template in ALL.iter() {
            assert_eq!(of(&template.replace(['{', '}'], "x")), Some(&**template));
        }
        for path in ["/", "/api/v1/comments/1/replies/2", "/api/v1/secret"] {
            assert_eq!(of(path), None);
        }
    }
}
