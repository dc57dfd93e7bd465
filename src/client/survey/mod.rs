//! The user's questions about many work-items at once, or about all of an array.
//!
//! A [`Survey`] works in slices, so that the script can show progress and stop it.

mod array;
mod heat_map;
mod npy;
mod statistics;
mod table;
mod work_items;

use std::path::PathBuf;
use std::time::Instant;

use crate::debugger::{Debugger, Result, Subject, Viewer, refuse};
use crate::host::Pid;
use crate::shadow::expression::Syntax;
use array::ArraySurvey;
pub use table::Format;
use work_items::WorkItemSurvey;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    Statistics,
    /// To find the first work-item in which a condition holds.
    Find,
    Table(Scope, Format),
    HeatMap,
    /// To write an array or its heat map, as the file's extension says.
    Save(PathBuf),
}

/// The work-items that a table has, around the selected one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Wave,
    Block,
    Grid,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub purpose: Purpose,
    pub expression: String,
    /// An array's first index changes fastest, and its innermost dimension is the first.
    pub is_column_major: bool,
    /// gdb's number for the frame whose names are meant. Without it, that is the innermost that has them.
    pub frame: Option<usize>,
}

pub enum Progress {
    /// So many of so many parts are done.
    Partly(u64, u64),
    Done(String),
}

pub enum Survey {
    WorkItems(Box<WorkItemSurvey>),
    Array(Box<ArraySurvey>),
}

impl Survey {
    pub fn new(
        debugger: &mut Debugger,
        pid: Pid,
        viewer: Option<Viewer>,
        request: Request,
    ) -> Result<Self> {
        let (syntax, is_test) =
            (Syntax::parse(&request.expression)?, request.purpose == Purpose::Find);
        match (debugger.subject(pid, viewer, request.frame, syntax, is_test)?, &request.purpose) {
            (Subject::Array(array), Purpose::Statistics | Purpose::HeatMap | Purpose::Save(_)) => {
                Ok(Self::Array(ArraySurvey::new(pid, viewer, array, request)?.into()))
            }
            (Subject::Array(_), _) => refuse("that is an array; give one of its elements"),
            (Subject::Number(_), Purpose::HeatMap | Purpose::Save(_)) => {
                refuse("that is one number; give an array, as in *POINTER@COLUMNS@ROWS")
            }
            (Subject::Number(question), _) => {
                Ok(Self::WorkItems(WorkItemSurvey::new(debugger, pid, question, request)?.into()))
            }
        }
    }

    /// Works until it is done, or a little beyond a deadline.
    pub fn advance(
        &mut self,
        debugger: &mut Debugger,
        deadline: Option<Instant>,
    ) -> Result<Progress> {
        loop {
            let progress = match self {
                Self::WorkItems(survey) => survey.step(debugger)?,
                Self::Array(survey) => survey.step(debugger)?,
            };
            if matches!(progress, Progress::Done(_))
                || deadline.is_some_and(|it| Instant::now() >= it)
            {
                return Ok(progress);
            }
        }
    }
}

impl std::fmt::Debug for Survey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Survey")
    }
}
