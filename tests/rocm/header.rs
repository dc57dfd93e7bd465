//! Turns each item of `src/gpu/amd/abi.rs` into C that compiles only if AMD's header agrees.

use std::fs;
use std::process::Command;

use crate::support::process::pattern;
use crate::support::settings::root;
use crate::support::suite::SID;
use crate::support::trial::Outcome;

pub fn check() -> Outcome {
    let include = SID.usr()?.join("include");
    let header = fs::read_to_string(include.join("amd-dbgapi/amd-dbgapi.h")).unwrap();
    let ours = fs::read_to_string(root().join("src/gpu/amd/abi.rs")).unwrap();
    let (constants, functions) = (constants(&ours, &header), functions(&ours));
    let count = |text| pattern(text).unwrap().find_iter(&ours).count();
    assert_eq!(constants.len(), count("^pub const [A-Z]"), "a constant was not understood");
    assert_eq!(functions.len(), count(r"^    fn \w+\(.*;$") - 1, "a function was not understood");

    let checks = [constants, functions, structures(&ours)].concat().join("\n");
    let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    let prelude = "#include <amd-dbgapi/amd-dbgapi.h>\n\
        #define SAME(a, ...) _Static_assert(__builtin_types_compatible_p(a, __VA_ARGS__), #a);\n\
        #define TRUE(a) _Static_assert(a, #a);";
    fs::write(&source, format!("{prelude}\nvoid check(void) {{\n{checks}\n}}\n")).unwrap();
    // Only this one header may come from sid.
    let only = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(include.join("amd-dbgapi"), only.path().join("amd-dbgapi")).unwrap();
    let output = Command::new("gcc")
        .arg("-fsyntax-only")
        .arg("-I")
        .arg(only.path())
        .arg(source.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn items<const N: usize>(text: &str, form: &str) -> Vec<[String; N]> {
    let form = pattern(form).unwrap();
    let groups = |found: regex::Captures| {
        std::array::from_fn(|n| found.get(n + 1).map_or("", |m| m.as_str()).into())
    };
    form.captures_iter(text).map(groups).collect()
}

/// An enumeration is compatible with the integer type that it is passed as.
fn in_c(kind: &str) -> String {
    let kind = kind.trim();
    let inside = |start, end| kind.strip_prefix(start)?.strip_suffix(end);
    if let Some(target) = inside("*mut ", "").or(inside("Given<", ">")) {
        return format!("{} *", in_c(target));
    } else if let Some(target) = inside("*const ", "") {
        return format!("const {} *", in_c(target));
    } else if let Some(element) = inside("[", "; 3]") {
        return format!("{}[3]", in_c(element));
    }
    let plain = match kind {
        "" | "c_void" => "void",
        "c_char" => "char",
        "i32" => "int",
        "usize" => "size_t",
        "isize" => "ptrdiff_t",
        "Symbolizer" => {
            "__typeof__(amd_dbgapi_status_t (*)(amd_dbgapi_symbolizer_id_t, uint64_t, char **))"
        }
        _ if kind.starts_with('u') => return format!("uint{}_t", &kind[1..]),
        _ => {
            return format!(
                "amd_dbgapi{}_t",
                pattern("[A-Z]").unwrap().replace_all(kind, "_$0").to_lowercase()
            );
        }
    };
    plain.into()
}

fn pointer_in_c(arguments: &str, result: &str) -> String {
    let arguments: Vec<_> = arguments.split(',').map(in_c).collect();
    format!("{} (*)({})", in_c(result), arguments.join(", "))
}

fn constants(ours: &str, header: &str) -> Vec<String> {
    let check = |[name, kind, value]: [String; 3]| {
        let theirs = format!("AMD_DBGAPI_{name}");
        match items(&format!("{kind} {value}"), r"^Query<\w+, (.*)> query\((\d+)\)").pop() {
            Some([answer, number]) => {
                format!("TRUE({theirs} == {number}) {}", answer_check(&theirs, &answer, header))
            }
            // A handle is no constant to the compiler, so the text has to do.
            None if kind.ends_with("Id") => {
                let number = value.trim_matches(|c: char| !c.is_ascii_digit());
                let form =
                    format!(r"#define {theirs}[\s\\]+AMD_DBGAPI_HANDLE_LITERAL \(\w+, {number}\)");
                format!("TRUE({})", u8::from(pattern(&form).unwrap().is_match(header)))
            }
            None => format!("TRUE({theirs} == ({}))", value.replace('_', "")),
        }
    };
    items(ours, r"^pub const ([A-Z]\w+): ([^=]+) =\s+([^;]+);").into_iter().map(check).collect()
}

/// The header gives an answer's type only in the comment before the query.
fn answer_check(query: &str, answer: &str, header: &str) -> String {
    let before =
        &header[..header.find(&format!("  {query} =")).unwrap_or_else(|| panic!("no {query}"))];
    let comment =
        pattern(r"\s+\*?\s*").unwrap().replace_all(&before[before.rfind("/**").unwrap()..], " ");
    let form = r"type of (?:this|the) attributes? is (?:an? )?(?:(pointer|NUL)|(?:\\p |::)?(\w+(?:\[3\])?))";
    match items(&comment, form).pop().unwrap_or_else(|| panic!("{query} has no type in: {comment}"))
    {
        [pointer, _] if !pointer.is_empty() => {
            format!("TRUE({})", u8::from(answer.starts_with("Given")))
        }
        [_, theirs] => format!("SAME({theirs}, {})", in_c(answer)),
    }
}

fn functions(ours: &str) -> Vec<String> {
    let check = |[name, arguments, result]: [String; 3]| {
        format!("SAME(__typeof__(&amd_dbgapi_{name}), {})", pointer_in_c(&arguments, &result))
    };
    let list = ours.rsplit_once("functions! {").unwrap().1;
    items(list, r"^    fn (\w+)\((.*)\)(?: -> (\w+))?;").into_iter().map(check).collect()
}

fn structures(ours: &str) -> Vec<String> {
    let mut checks = Vec::new();
    for [name, body] in items(ours, r"(?s)^pub struct (Callbacks|WatchpointList) \{(.*?)^\}") {
        let (theirs, fields) = (in_c(&name), items(&body, r"pub (\w+): (.*),$"));
        checks.push(format!("TRUE(sizeof({theirs}) == {})", 8 * fields.len()));
        for (index, [field, kind]) in fields.into_iter().enumerate() {
            let function = items(&kind, r"fn\((.*)\)(?: -> (.*))?").pop();
            let kind = function.map_or_else(
                || in_c(&kind),
                |[arguments, result]| pointer_in_c(&arguments, &result),
            );
            checks.push(format!("TRUE(offsetof({theirs}, {field}) == {})", 8 * index));
            checks.push(format!("SAME(__typeof__((({theirs} *)0)->{field}), {kind})"));
        }
    }
    let [handles] = items(ours, r"(?s)^handles! \{(.*?)^\}").remove(0);
    let is_handle = |[name]: [String; 1]| {
        format!(
            "TRUE(sizeof({0}) == 8) SAME(__typeof__((({0} *)0)->handle), uint64_t)",
            in_c(&name)
        )
    };
    checks.extend(items(&handles, r"^    (\w+)").into_iter().map(is_handle));
    let [version] = items(ours, r"type GetVersion = .*fn\((.*)\);").remove(0);
    checks
        .push(format!("SAME(__typeof__(&amd_dbgapi_get_version), {})", pointer_in_c(&version, "")));
    checks
}
