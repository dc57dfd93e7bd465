//! The C++ that a shadow restores from nvcc's C, as gdb sees it with no process.

use super::places::ask;
use super::{cubin, shadow};
use crate::support::client::Client;
use crate::support::trial::Outcome;

/// Expressions in `classes.cu`, each with what it prints. The offsets are the Itanium ABI's.
const ANSWERS: [(&str, &str); 21] = [
    ("(long) &((Square *) 0)->id", "8"),
    ("(long) &((Square *) 0)->plain", "12"),
    ("(long) &((Parcel *) 0)->length", "12"),
    ("(long) &((Diamond *) 0)->right", "24"),
    ("(long) &((Diamond *) 0)->root", "32"),
    ("(long) (lib::Token *) (Parcel *) 256", "264"),
    ("(long) (Right *) (Diamond *) 256", "272"),
    ("sizeof(Shape) + sizeof(Right) + sizeof(Token)", "40"),
    ("(Mode) 2", "Mode::Exact"),
    ("(int) Mode::Fast", "1"),
    ("(Color) -3", "Ink"),
    ("(lib::Level) 1", "lib::High"),
    ("(int) lib::Phase::Gas", "1"),
    ("lib::Token::Number", "lib::Token::Number"),
    ("(lib::Box<int>::State) 1", "lib::Box<int>::Open"),
    ("Told", "(anonymous namespace)::Told"),
    ("Turn::Yours", "Turn::Yours"),
    ("sizeof lib::knob", "2"),
    ("sizeof lib::preset<int>", "4"),
    ("&lib::deep::hidden == &hidden", "true"),
    ("(int) Turn::Mine", "0"),
];

pub fn check(client: &Client) -> Outcome {
    let shadow = shadow(&cubin("types/classes.cu", "sm_90", "-G")?);
    let setup = ["set language c++", "list build"].map(String::from);
    let prints = ANSWERS.map(|(expression, _)| format!("print {expression}"));
    // Two functions have an enumerator of this name, so it must not stand for either.
    let commands =
        [&setup[..], &prints, &["print Second", "info scope other"].map(String::from)].concat();
    let output = ask(client, &[&shadow], &commands)?;
    for (number, (expression, answer)) in (1..).zip(ANSWERS) {
        assert!(output.contains(&format!("${number} = {answer}\n")), "{expression}:\n{output}");
    }
    assert!(output.contains("No symbol \"Second\""), "{output}");
    assert!(output.contains("Symbol Spare is a constant with value 11"), "{output}");
    Ok(())
}
