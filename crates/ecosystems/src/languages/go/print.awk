# Turns the events of `go test -json` back into its text. In the brief style, as without `-v`,
# a test's lines are shown only if it does not pass.

function field(name) {
    if (!match($0, "\"" name "\":\"([^\"\\\\]|\\\\.)*\"")) return ""
    return substr($0, RSTART + length(name) + 4, RLENGTH - length(name) - 5)
}

function unescaped(text,    result, at, code) {
    while ((at = index(text, "\\")) > 0) {
        code = substr(text, at + 1, substr(text, at + 1, 1) == "u" ? 5 : 1)
        result = result substr(text, 1, at - 1) (code in escapes ? escapes[code] : "\\" code)
        text = substr(text, at + 1 + length(code))
    }
    return result text
}

BEGIN {
    escapes["n"] = "\n"; escapes["t"] = "\t"; escapes["r"] = "\r"; escapes["u001b"] = "\033"
    escapes["\""] = "\""; escapes["\\"] = "\\"
    escapes["u003c"] = "<"; escapes["u003e"] = ">"; escapes["u0026"] = "&"
}

style == "json" || !/^[{]/ { print; next }

{
    action = field("Action"); test = field("Test"); key = field("Package") " " test
    text = unescaped(field("Output"))
    if (style == "verbose" || test == "") {
        if (style == "verbose" || text != "PASS\n") printf "%s", text
    } else if (action == "output" && text !~ /^=== /) {
        held[key] = text ~ /^ *--- FAIL/ ? text held[key] : held[key] text
    } else if (action == "pass" || action == "skip" || action == "fail") {
        if (action == "fail") printf "%s", held[key]
        delete held[key]
    }
}

END { for (key in held) printf "%s", held[key] }
