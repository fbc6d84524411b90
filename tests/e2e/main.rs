//! The end-to-end suite, in one binary so that it links once. It drives the real `graff` from outside.

mod auto;
mod bundles;
mod check;
mod cli;
mod cluster;
mod comments;
mod console;
mod dist;
mod limits;
mod manual;
mod messaging;
mod monitoring;
mod private_ca;
mod proxy;
mod stored;
mod sync;
mod traces;
