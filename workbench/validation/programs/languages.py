"""The lines from which a witness is built, in the language of each of our adapters.

A witness takes the place of the program's call of `serve`, and calls the user's function `sampler`
itself. It makes a `call`, sets the arguments, and gets the values as `x`; in C they stay in the
call. Each line is a template for `string.Template`, and a blank one is left out. `source.py` puts
them together.
"""

from typing import NamedTuple


class Language(NamedTuple):
    """How one language spells each step of a witness."""

    #: The language as a report names it, and the comment that says where a witness goes.
    title: str
    placing: str
    #: The lines around the whole witness. If there are any, what lies between is indented.
    opening: str
    closing: str
    indent: str

    #: These make a call whose generator starts at `$seed`, skip `$skip` words, and force a word.
    new_call: str
    skip: str
    force: str
    #: These set an argument. An array's `$values` are repeated to fill its `$shape`; there are
    #: `$axes` lengths in that, and `$count` values.
    set_integer: str
    set_number: str
    set_array: str
    #: These call the sampler. The first keeps its values as `x`, and the second keeps nothing,
    #: since a compiler would warn of an `x` that is never read.
    run: str
    run_and_discard: str
    #: This frees what `new_call` and `run` made, where the language does not.
    release: str

    #: These open a loop over `seed` from 1 up to but not including `$stop`, and one over the
    #: indices `i` from `$start` up to `$stop`, in steps of `$step`.
    for_seeds: str
    for_indices: str
    #: The number of values in `x`.
    length: str
    #: The value of `x` at `$index`, as a float64, and a test that `$value` is NaN or infinite.
    value: str
    is_not_finite: str
    #: Opens a block that runs if `$test` holds.
    when: str
    #: Prints one `$value`, or that after the `seed` that gave it, and leaves the witness.
    print_value: str
    print_seed_and_value: str
    leave: str
    #: These set `count` to 0, and print it with the number that is `$due`.
    new_count: str
    print_count: str

    infinity: str
    nan: str


C = Language(
    title="C",
    placing="// This takes the place of main().",
    opening="int main(void) {",
    closing="}",
    indent="    ",
    new_call="wb_call *call = wb_new_call($seed);",
    skip="wb_skip(call, $skip);",
    force="wb_force(call, $position, $word);",
    set_integer='wb_set_integer(call, "$name", $value);',
    set_number='wb_set_number(call, "$name", $value);',
    # The arrays have names, since the adapter may be compiled as C++, which has no array literals.
    set_array="""\
const size_t ${name}_shape[] = {$shape};
const double ${name}_values[] = {$values};
wb_set_array(call, "$name", $axes, ${name}_shape, $count, ${name}_values);""",
    run="sampler(call);",
    run_and_discard="sampler(call);",
    release="wb_free_call(call);",
    for_seeds="for (int seed = 1; seed < $stop; ++seed) {",
    for_indices="for (size_t i = $start; i < $stop; i += $step) {",
    length="wb_value_count(call)",
    value="wb_value(call, $index)",
    is_not_finite="!isfinite($value)",
    when="if ($test) {",
    print_value='printf("%.17g\\n", $value);',
    print_seed_and_value='printf("seed %d gives %.17g\\n", seed, $value);',
    leave="wb_free_call(call);\nreturn 0;",
    new_count="long long count = 0;",
    print_count='printf("%lld where $due are due\\n", count);',
    infinity="INFINITY",
    nan="NAN",
)

CPP = Language(
    title="C++",
    placing="// This takes the place of main().",
    opening="int main() {",
    closing="}",
    indent="    ",
    new_call="workbench::Call call($seed);",
    skip="call.rng.discard($skip);",
    force="call.rng.force($position, $word);",
    set_integer='call.set_integer("$name", $value);',
    set_number='call.set_number("$name", $value);',
    set_array='call.set_array("$name", {$shape}, {$values});',
    run="const workbench::Values x = sampler(call);",
    run_and_discard="sampler(call);",
    release="",
    for_seeds="for (int seed = 1; seed < $stop; ++seed) {",
    for_indices="for (std::size_t i = $start; i < $stop; i += $step) {",
    length="x.size()",
    value="x[$index]",
    is_not_finite="!std::isfinite($value)",
    when="if ($test) {",
    print_value='std::printf("%.17g\\n", $value);',
    print_seed_and_value='std::printf("seed %d gives %.17g\\n", seed, $value);',
    leave="return 0;",
    new_count="long long count = 0;",
    print_count='std::printf("%lld where $due are due\\n", count);',
    infinity="INFINITY",
    nan="NAN",
)

JAVASCRIPT = Language(
    title="JavaScript",
    placing="// This takes the place of the call of serve().",
    opening='import { Call } from "./workbench.mjs";',
    closing="",
    indent="  ",
    new_call="const call = new Call($seed);",
    skip="call.position = $skip;",
    force="call.force($position, ${word}n);",
    set_integer='call.set("$name", $exact_value);',
    set_number='call.set("$name", $value);',
    set_array='call.setArray("$name", [$shape], [$values]);',
    run="const x = await call.run(sampler);",
    run_and_discard="await call.run(sampler);",
    release="",
    for_seeds="for (let seed = 1; seed < $stop; seed++) {",
    for_indices="for (let i = $start; i < $stop; i += $step) {",
    length="x.length",
    value="x[$index]",
    is_not_finite="!Number.isFinite($value)",
    when="if ($test) {",
    print_value="console.log($value);",
    print_seed_and_value='console.log("seed", seed, "gives", $value);',
    leave="process.exit(0);",
    new_count="let count = 0;",
    print_count='console.log(count, "where $due are due");',
    infinity="Infinity",
    nan="NaN",
)

RUST = Language(
    title="Rust",
    placing="// This takes the place of main().",
    opening="fn main() {",
    closing="}",
    indent="    ",
    new_call="let mut call = workbench::Call::new($seed);",
    skip="call.rng.skip($skip);",
    force="call.rng.force($position, $word);",
    set_integer='call.set_integer("$name", $value);',
    set_number='call.set_number("$name", $value);',
    set_array='call.set_array("$name", &[$shape], &[$values]);',
    run="let x = workbench::Values::from(sampler(&mut call));",
    run_and_discard="sampler(&mut call);",
    release="",
    for_seeds="for seed in 1..$stop {",
    for_indices="for i in ($start..$stop).step_by($step) {",
    length="x.count()",
    value="x.at($index)",
    is_not_finite="!$value.is_finite()",
    when="if $test {",
    print_value='println!("{:?}", $value);',
    print_seed_and_value='println!("seed {} gives {:?}", seed, $value);',
    leave="return;",
    new_count="let mut count: u64 = 0;",
    print_count='println!("{} where $due are due", count);',
    infinity="f64::INFINITY",
    nan="f64::NAN",
)

#: For an adapter that someone else has written, a witness can only say what to do.
PLAIN_WORDS = Language(
    title="",
    placing="",
    opening="",
    closing="",
    indent="    ",
    new_call="generator = a new one, seeded with $seed",
    skip="skip $skip words",
    force="force the word at position $position to be $word",
    set_integer="$name = $value",
    set_number="$name = $value",
    set_array="$name = [$values], repeated to fill the shape [$shape]",
    run="x = the sampler's values",
    run_and_discard="call the sampler",
    release="",
    for_seeds="for each seed from 1 to before $stop {",
    for_indices="for each i from $start to before $stop, in steps of $step {",
    length="the length of x",
    value="x[$index]",
    is_not_finite="$value is not finite",
    when="if $test {",
    print_value="print $value",
    print_seed_and_value="print seed and $value",
    leave="stop",
    new_count="count = 0",
    print_count="print count, where $due are due",
    infinity="infinity",
    nan="NaN",
)

#: The languages, each under the word by which its adapter's greeting names it.
LANGUAGES = {"c": C, "cpp": CPP, "js": JAVASCRIPT, "rust": RUST}
