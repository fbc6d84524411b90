//! Walks two marked tapes together and names the fields that differ.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::number::{self, Decimal};
use super::tape::{Kind, Tape};
use super::{JsonRules, Mark};
use crate::compare::{Difference, Differences, MAX_PATH};
use crate::privacy;

/// How many look-alike elements of an unordered array are tried for a partner. Elements look alike
/// only when they are equal but for numbers under a tolerance.
const PARTNER_TRIES: usize = 64;

pub fn walk(left: &Tape<'_>, right: &Tape<'_>, rules: &JsonRules, found: &mut Differences) {
    let members = Vec::with_capacity(128);
    Walk { left, right, rules, found: Some(found), path: Vec::with_capacity(16), members }
        .same(0, 0);
}

struct Walk<'a, 'b> {
    left: &'a Tape<'b>,
    right: &'a Tape<'b>,
    rules: &'a JsonRules,
    /// `None` while it only matters whether two values are the same.
    found: Option<&'a mut Differences>,
    /// The left nodes from the root down to the one being compared.
    path: Vec<usize>,
    /// A stack of the open objects' members, sorted by key.
    members: Vec<Member>,
}

#[derive(Clone, Copy)]
struct Member {
    /// Orders most keys without reading them again, and is the whole of a short one.
    digest: u64,
    node: usize,
}

impl Walk<'_, '_> {
    #[inline]
    fn same(&mut self, l: usize, r: usize) -> bool {
        self.left.text(l) == self.right.text(r) || self.same_in_meaning(l, r)
    }

    fn same_in_meaning(&mut self, l: usize, r: usize) -> bool {
        let (left, right) = (self.left.nodes[l], self.right.nodes[r]);
        let marks = left.marks | right.marks;
        if Mark::Ignored.is_in(marks) {
            return true;
        }
        self.path.push(l);
        let same = match (left.kind, right.kind) {
            (Kind::Object, Kind::Object) => self.same_objects(l, r),
            (Kind::Array, Kind::Array) if Mark::Unordered.is_in(marks) => {
                self.same_elements(l, r) || self.report(Some(l), Some(r))
            }
            (Kind::Array, Kind::Array) => self.same_arrays(l, r),
            (Kind::String, Kind::String) if self.left.string(l) == self.right.string(r) => true,
            (Kind::Number, Kind::Number) if self.same_numbers(l, r) => true,
            _ => self.report(Some(l), Some(r)),
        };
        self.path.pop();
        same
    }

    fn same_numbers(&self, l: usize, r: usize) -> bool {
        let (left, right) = (self.left.text(l), self.right.text(r));
        let rule = self.left.nodes[l].tolerance.max(self.right.nodes[r].tolerance);
        let near = || {
            let rule = self.rules.tolerance(rule)?;
            let (left, right) = (number::parse::<f64>(left)?, number::parse::<f64>(right)?);
            // The last term makes 1.01 lie within 0.01 of 1, as it does in decimal.
            let bound = rule.absolute.max(rule.relative * left.abs()) * (1.0 + 1e-9);
            Some(left.is_finite() && (left - right).abs() <= bound)
        };
        near() == Some(true) || Decimal::of(left) == Decimal::of(right)
    }

    fn same_objects(&mut self, l: usize, r: usize) -> bool {
        let base = self.members.len();
        let middle = push_members(&mut self.members, self.left, l);
        let end = push_members(&mut self.members, self.right, r);
        let (mut i, mut j, mut same) = (base, middle, true);
        while (i < middle || j < end) && (same || self.wants_more()) {
            let order = match (i < middle, j < end) {
                (true, true) => order(self.left, self.members[i], self.right, self.members[j]),
                (true, false) => Ordering::Less,
                (false, _) => Ordering::Greater,
            };
            same &= match order {
                Ordering::Equal => self.same(self.members[i].node, self.members[j].node),
                Ordering::Less => self.may_be_alone(Some(self.members[i].node), None),
                Ordering::Greater => self.may_be_alone(None, Some(self.members[j].node)),
            };
            i += usize::from(order.is_le());
            j += usize::from(order.is_ge());
        }
        self.members.truncate(base);
        same
    }

    fn may_be_alone(&mut self, l: Option<usize>, r: Option<usize>) -> bool {
        l.is_some_and(|l| is_void(self.left, l))
            || r.is_some_and(|r| is_void(self.right, r))
            || self.report(l, r)
    }

    fn same_arrays(&mut self, l: usize, r: usize) -> bool {
        let (left, right) = (elements(self.left, l), elements(self.right, r));
        if left.clone().count() != right.clone().count() {
            return self.report(Some(l), Some(r));
        }
        let mut same = true;
        for (l, r) in left.zip(right) {
            same &= self.same(l, r);
            if !same && !self.wants_more() {
                break;
            }
        }
        same
    }

    /// Compares two arrays as multisets. Hashes only propose partners; each pair is then compared.
    fn same_elements(&mut self, l: usize, r: usize) -> bool {
        let sorted = |tape, array| {
            let mut all: Vec<_> = elements(tape, array).map(|e| (Shape::of(tape, e), e)).collect();
            all.sort_by(|(a, _), (b, _)| a.hash.cmp(&b.hash).then(a.loose.total_cmp(&b.loose)));
            all
        };
        let (left, mut free) = (sorted(self.left, l), VecDeque::from(sorted(self.right, r)));
        let found = self.found.take();
        let same = left.len() == free.len()
            && left.iter().all(|(shape, l)| {
                let mut alike = free.iter().take(PARTNER_TRIES);
                let partner =
                    alike.position(|(other, r)| other.hash == shape.hash && self.same(*l, *r));
                partner.and_then(|index| free.remove(index)).is_some()
            });
        self.found = found;
        same
    }

    fn wants_more(&self) -> bool {
        self.found.as_ref().is_some_and(|found| !found.is_full())
    }

    /// Records a difference and gives `false`. With one side alone, it is a member of the open object.
    #[cold]
    fn report(&mut self, l: Option<usize>, r: Option<usize>) -> bool {
        let Some(found) = &mut self.found else { return false };
        let mut path = String::from("$");
        for node in &self.path[1..] {
            push_step(&mut path, self.left, *node);
        }
        match (l, r) {
            (Some(l), None) => push_step(&mut path, self.left, l),
            (None, Some(r)) => push_step(&mut path, self.right, r),
            _ => {}
        }
        let (left, right) = (l.map(|l| self.left.text(l)), r.map(|r| self.right.text(r)));
        found.add(path, |path| Difference::new(path, left, right));
        false
    }
}

fn elements<'a>(tape: &'a Tape<'_>, array: usize) -> impl Iterator<Item = usize> + Clone + 'a {
    tape.children(array).filter(|element| !Mark::Ignored.is_in(tape.nodes[*element].marks))
}

/// Whether a member is as good as absent.
fn is_void(tape: &Tape<'_>, member: usize) -> bool {
    let node = &tape.nodes[member];
    Mark::Ignored.is_in(node.marks)
        || (node.kind == Kind::Null && Mark::NullIsAbsent.is_in(node.marks))
}

/// Pushes an object's members in key order, repeated keys in document order, and gives the new length.
fn push_members(members: &mut Vec<Member>, tape: &Tape<'_>, object: usize) -> usize {
    let base = members.len();
    members
        .extend(tape.children(object).map(|node| Member { digest: tape.key_digest(node), node }));
    let pushed = &mut members[base..];
    pushed.sort_unstable_by_key(|member| member.digest);
    if pushed.windows(2).any(|pair| pair[0].digest == pair[1].digest) {
        pushed.sort_unstable_by(|a, b| order(tape, *a, tape, *b).then(a.node.cmp(&b.node)));
    }
    members.len()
}

#[inline]
fn order(left: &Tape<'_>, l: Member, right: &Tape<'_>, r: Member) -> Ordering {
    match l.digest.cmp(&r.digest) {
        Ordering::Equal if l.digest & 0xFF > 7 => left.key(l.node).cmp(&right.key(r.node)),
        order => order,
    }
}

/// Extends a JSONPath so that it can be pasted as a rule and holds none of the user's data.
fn push_step(path: &mut String, tape: &Tape<'_>, node: usize) {
    // This runs for every value that differs, so its cost must not grow with the keys above it.
    if path.len() >= MAX_PATH {
        return;
    } else if tape.written_key(node).len() > MAX_PATH {
        return path.push_str(".*");
    }
    let Some(key) = tape.key(node) else { return path.push_str("[*]") };
    let key = String::from_utf8_lossy(&key);
    if !privacy::is_field_name(&key) {
        path.push_str(".*");
    } else if key.chars().all(|c| c.is_alphanumeric() || c == '_') {
        let _infallible = write!(path, ".{key}");
    } else {
        let _infallible = write!(path, "['{key}']");
    }
}

/// What equal values have in common.
struct Shape {
    hash: u64,
    /// The sum of the numbers under a tolerance, which `hash` leaves out.
    loose: f64,
}

impl Shape {
    fn of(tape: &Tape<'_>, index: usize) -> Self {
        let node = tape.nodes[index];
        let (mut hasher, mut loose) = (DefaultHasher::new(), 0.0);
        (node.kind, tape.key(index)).hash(&mut hasher);
        match node.kind {
            Kind::Null | Kind::Bool => tape.text(index).hash(&mut hasher),
            Kind::String => tape.string(index).hash(&mut hasher),
            Kind::Number if node.tolerance == 0 => Decimal::of(tape.text(index)).hash(&mut hasher),
            Kind::Number => loose = number::parse(tape.text(index)).unwrap_or(0.0),
            Kind::Array | Kind::Object => {
                let ordered = node.kind == Kind::Array && !Mark::Unordered.is_in(node.marks);
                let mut sum = 0_u64;
                for child in tape.children(index).filter(|child| !is_void(tape, *child)) {
                    let child = Self::of(tape, child);
                    sum = sum.rotate_left(u32::from(ordered)).wrapping_add(child.hash);
                    loose += child.loose;
                }
                sum.hash(&mut hasher);
            }
        }
        Self { hash: hasher.finish(), loose }
    }
}
