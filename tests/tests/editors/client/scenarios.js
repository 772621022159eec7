// `node scenarios.js NAME SETTING` plays one session against the adapter.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { Editor, byName, deposits } from "./editor.js";
import { activate } from "./extension.js";

/** @type {Record<string, (editor: Editor) => Promise<void>>} */
const scenarios = {
  async whole_session(editor) {
    const rows = deposits(editor.setting.printed);
    await editor.open();
    const [breakpoint, nowhere] = await editor.breakAt([{ line: editor.line("write") }, { line: 9999 }]);
    assert.deepEqual([breakpoint.verified, nowhere.verified], [true, false]);

    const threads = new Map();
    for (const [index, row] of rows.entries()) {
      const stop = await editor.go(index === 0 ? "configurationDone" : "continue");
      assert.deepEqual([stop.reason, stop.hitBreakpointIds], ["breakpoint", [breakpoint.id]]);
      assert.deepEqual([editor.frame.name, editor.frame.source?.path], ["ledger::deposit", editor.setting.source]);
      const { worker, amount, before } = await editor.locals();
      assert.deepEqual([worker.value, amount.value, before.value], [row.worker, row.amount, row.before]);
      assert.equal(threads.get(row.worker) ?? stop.threadId, stop.threadId);
      threads.set(row.worker, stop.threadId);
    }
    assert.equal(new Set(threads.values()).size, 3);
    const listed = (await editor.threadsRequest()).body.threads;
    assert.equal(listed[0].name, "thread 1: ledger::main");
    assert.ok(listed.some((thread) => thread.id === editor.threadId));

    const stale = editor.frame.id;
    await editor.go("reverseContinue");
    await assert.rejects(editor.scopesRequest({ frameId: stale }), /at this moment/);
    const row = rows[rows.length - 2];
    for (const [command, marker, balance] of [
      ["next", "push", row.after],
      ["stepBack", "write", row.before],
      ["stepBack", "net", row.before],
    ]) {
      assert.equal((await editor.go(command)).reason, "step");
      assert.deepEqual([editor.frame.line, await editor.value("account.balance")], [editor.line(marker), balance]);
    }
    await editor.go("stepIn");
    assert.deepEqual([editor.frame.line, await editor.value("amount")], [editor.line("fee"), row.amount]);
    await editor.go("stepOut");
    assert.equal(editor.frame.line, editor.line("net"));
    assert.equal((await editor.locals())["(returned)"].value, String(Number(row.amount) % 7));

    await editor.breakAt([]);
    const failure = await editor.go("continue");
    const message = `panicked: the books are out by ${rows[rows.length - 1].after}`;
    assert.deepEqual([failure.reason, failure.text, editor.frame.line], ["exception", message, editor.line("panic")]);
    assert.equal((await editor.exceptionInfoRequest({ threadId: editor.threadId })).body.description, message);
    assert.equal((await editor.go("continue")).reason, "end");
    assert.equal((await editor.go("reverseContinue")).reason, "entry");
  },

  async kinds_of_breakpoint(editor) {
    const rows = deposits(editor.setting.printed);
    await editor.open({ trace: editor.setting.trace, stopOnEntry: true });
    assert.equal((await editor.go("configurationDone")).reason, "entry");
    assert.equal(editor.frame.name, "ledger::main");

    const { body } = await editor.setFunctionBreakpointsRequest({ breakpoints: [{ name: "fee" }, { name: "fea" }] });
    assert.deepEqual([body.breakpoints[0].line, body.breakpoints[1].verified], [editor.line("fee"), false]);
    assert.equal((await editor.go("continue")).reason, "function breakpoint");
    assert.equal(await editor.value("amount"), rows[0].amount);
    await editor.setFunctionBreakpointsRequest({ breakpoints: [] });

    const line = editor.line("push");
    const [, bad] = await editor.breakAt([
      { line, condition: `before == ${rows[4].before}` },
      { line, condition: "befor == 1" },
    ]);
    assert.match(bad.message ?? "", /befor/);
    await editor.go("continue");
    assert.equal(await editor.value("account.balance"), rows[4].after);
    await editor.breakAt([]);

    const { variablesReference } = (await editor.locals()).account;
    const { dataId } = (await editor.dataBreakpointInfoRequest({ variablesReference, name: "balance" })).body;
    assert.ok(dataId);
    const computed = await editor.dataBreakpointInfoRequest({ frameId: editor.frame.id, name: "before + 1" });
    assert.equal(computed.body.dataId, null);
    // An editor may set it long after it has asked, and sends it again with every change.
    await editor.go("stepOut");
    for (const [command, index] of /** @type {const} */ ([
      ["continue", 5],
      ["continue", 6],
      ["reverseContinue", 5],
    ])) {
      await editor.setDataBreakpointsRequest({ breakpoints: [{ dataId }] });
      const stop = await editor.go(command);
      const change = `About to change from ${rows[index].before} to ${rows[index].after}`;
      assert.deepEqual(
        [stop.reason, stop.description, editor.frame.line],
        ["data breakpoint", change, editor.line("write")],
      );
    }
    await editor.setDataBreakpointsRequest({ breakpoints: [] });
    await editor.setExceptionBreakpointsRequest({ filters: [] });
    assert.equal((await editor.go("continue")).reason, "end");
  },

  async logpoints_and_console(editor) {
    const rows = deposits(editor.setting.printed);
    const logged = () =>
      editor.outputs.splice(0).flatMap((it) => (it.line ? [it.output.trim().split("  ").pop()] : []));
    await editor.open();
    const all = { line: editor.line("print"), logMessage: "{worker} {amount} {before} {account.balance}" };
    await editor.breakAt([all]);
    assert.equal((await editor.go("configurationDone")).reason, "exception");
    assert.deepEqual(logged(), editor.setting.printed.trimEnd().split("\n"));

    // It is set after its line has last run, and the first does not print again.
    await editor.breakAt([all, { line: editor.line("net"), logMessage: "{amount}", condition: "worker == 1" }]);
    await editor.threadsRequest();
    const own = rows.filter((row) => row.worker === "1");
    assert.deepEqual(
      logged(),
      own.map((row) => row.amount),
    );

    await editor.go("evaluate", { context: "repl", expression: "hit 2" });
    await editor.breakAt([{ line: editor.line("push"), logMessage: "{{{account}}} {net}", condition: "before == 0" }]);
    await editor.threadsRequest();
    const { after } = rows[0];
    assert.deepEqual(logged(), [`{Account { owner: "savings", balance: ${after}, history: [] }} ${after}`]);
    assert.equal((await editor.evaluate("amount", "repl")).result, own[1].amount);
    assert.match((await editor.evaluate("when", "repl")).result, /^1\.\d+\.[0-9a-f]+ {2}thread \d/);
    await editor.go("evaluate", { context: "repl", expression: "origin account.balance", frameId: editor.frame.id });
    assert.deepEqual([editor.frame.line, await editor.value("before + net")], [editor.line("write"), own[1].before]);
    await assert.rejects(editor.evaluate("hit 99", "repl"), /there is no hit 99/);
    await assert.rejects(editor.evaluate("when", "hover"), /when/);
    await Promise.all([once(editor, "terminated"), editor.evaluate("quit", "repl")]);
  },

  async values_and_pages(editor) {
    const rows = deposits(editor.setting.printed);
    const total = rows[rows.length - 1].after;
    await editor.open();
    await editor.breakAt([{ line: editor.line("summary") }]);
    await editor.go("configurationDone");
    const { account, squares, totals } = await editor.locals();
    assert.deepEqual(
      [totals.value, squares.type, squares.indexedVariables],
      [`{"savings": ${total}}`, "Vec<u64>", 12000],
    );

    const page = await editor.children(squares.variablesReference, { filter: "indexed", start: 4000, count: 2 });
    assert.deepEqual(
      page.map((it) => [it.evaluateName, it.value]),
      [
        ["squares[4000]", "16000000"],
        ["squares[4001]", "16008001"],
      ],
    );
    assert.deepEqual(await editor.children(squares.variablesReference, { filter: "named" }), []);
    const unpaged = await editor.children(squares.variablesReference);
    const rest = await editor.children(unpaged[10000].variablesReference);
    assert.deepEqual([rest.length, rest[1999].value], [2000, String(11999 ** 2)]);

    const { owner, history } = byName(await editor.children(account.variablesReference));
    const nets = rows.map((row) => String(Number(row.after) - Number(row.before)));
    assert.deepEqual(
      (await editor.children(history.variablesReference)).map((it) => it.value),
      nets,
    );
    const hover = await editor.evaluate("account");
    assert.equal(hover.result, `Account { owner: ${owner.value}, balance: ${total}, history: [${nets.join(", ")}] }`);
    assert.equal((await editor.children(hover.variablesReference)).length, 3);

    const stack = await editor.stackTraceRequest({ threadId: editor.threadId, startFrame: 1, levels: 2 });
    assert.deepEqual(
      stack.body.stackFrames.map((it) => it.presentationHint),
      ["subtle", "subtle"],
    );
  },

  async sources_from_the_trace(editor) {
    writeFileSync(editor.setting.source, `// Edited since.\n${editor.text}`);
    await editor.open();
    const [breakpoint] = await editor.breakAt([{ line: editor.line("write") }]);
    assert.match(breakpoint.message ?? "", /has changed/);
    await editor.go("configurationDone");
    const { source } = editor.frame;
    assert.ok(source?.sourceReference);
    const recorded = await editor.sourceRequest({ source, sourceReference: source.sourceReference });
    assert.equal(recorded.body.content, editor.text);
    await editor.breakAt([{ line: editor.line("push") }], source);
    await editor.go("continue");
    assert.equal(editor.frame.line, editor.line("push"));

    // Another checkout has the recorded text.
    mkdirSync("checkout");
    const path = resolve("checkout/ledger.rs");
    writeFileSync(path, editor.text);
    await editor.breakAt([{ line: editor.line("print") }], { path });
    await editor.go("continue");
    assert.deepEqual([editor.frame.source, editor.frame.line], [{ name: "ledger.rs", path }, editor.line("print")]);
  },

  async recording_a_program(editor) {
    await assert.rejects(editor.send("launch", { program: "./absent" }), /nothing was recorded/);
    await editor.open({ program: editor.setting.program, args: ["crash"] });
    const rows = deposits(editor.printedAs("stdout"));
    assert.equal((await editor.go("configurationDone")).text, "killed by SIGSEGV");
    assert.equal(await editor.value("account.balance"), rows[8].after);
  },

  async recording_a_test(editor) {
    mkdirSync("package/src", { recursive: true });
    writeFileSync("package/Cargo.toml", '[package]\nname = "sums"\nedition = "2024"\n[workspace]\n');
    const test =
      '#[test]\nfn adds() {\n    let sum = std::process::id() + 1;\n    assert!(sum == 0, "sum {sum}");\n}\n';
    writeFileSync("package/src/lib.rs", test);
    await editor.open({ test: "--lib adds", cwd: "package", env: { CARGO_TARGET_DIR: resolve("target") } });
    const stop = await editor.go("configurationDone");
    assert.deepEqual([editor.frame.source?.path, editor.frame.line], [resolve("package/src/lib.rs"), 4]);
    assert.equal(stop.text, `panicked: sum ${await editor.value("sum")}`);
  },

  async one_command_from_a_test_to_its_defect(editor) {
    mkdirSync("package/src", { recursive: true });
    writeFileSync("package/Cargo.toml", '[package]\nname = "postage"\nedition = "2024"\n[workspace]\n');
    const lines = [
      "#[test]",
      "fn a_test_that_fails_first() { panic!() }",
      "#[test]",
      "fn a_letter_of_20_grams_is_heavy() {",
      "    let grams = std::hint::black_box(20);",
      "    let is_heavy = grams > 20;",
      "    assert!(is_heavy);",
      "}",
    ];
    const path = resolve("package/src/lib.rs");
    writeFileSync(path, lines.join("\n"));
    const launch = { cwd: "package", env: { CARGO_TARGET_DIR: resolve("target") } };
    const commands = activate(editor, lines.slice(0, 5).join("\n"), launch);
    const steps = () => editor.outputs.splice(0).filter((it) => it.source?.path === path);

    await commands["reprise.findCause"]();
    await editor.go("configurationDone");
    assert.equal(editor.frame.line, 7);
    const { threads } = (await editor.threadsRequest()).body;
    assert.equal(threads.at(-1)?.name, "thread 2: a_letter_of_20_grams_is_heavy");
    const cause = steps();
    assert.deepEqual(cause.map((it) => it.line).sort(), [5, 6, 7]);
    const defect = cause.find((it) => it.line === 6)?.output ?? "";
    assert.match(defect, /is_heavy = false; grams was 20/);

    const [container] = (await editor.scopesRequest({ frameId: editor.frame.id })).body.scopes;
    await commands["reprise.why"]({ container, variable: (await editor.locals()).grams });
    assert.deepEqual(
      steps().map((it) => it.line),
      [7, 5],
    );
    await editor.go("evaluate", { expression: "hit 2", context: "repl" });
    assert.equal(editor.frame.line, 5);
  },

  async running_without_debugging(editor) {
    const script = 'echo "${HOME-unset} $ADDED"; exit 3';
    await editor.open({ program: "sh", args: ["-c", script], env: { HOME: null, ADDED: "set" }, noDebug: true });
    editor.on("stopped", () => assert.fail("it has stopped"));
    const [[exited]] = await Promise.all([
      once(editor, "exited"),
      once(editor, "terminated"),
      editor.configurationDoneRequest(),
    ]);
    assert.deepEqual([exited.body.exitCode, editor.printedAs("stdout")], [3, "unset set\n"]);
  },

  async the_cause_of_a_hunt(editor) {
    const { cause } = JSON.parse(editor.setting.printed);
    // An empty table of Lua's comes as a list.
    await editor.open({ trace: editor.setting.trace, env: [] });
    assert.equal((await editor.go("configurationDone")).reason, "exception");
    const first = editor.outputs.findIndex((it) => it.output === `${cause.summary}\n`);
    assert.ok(first >= 0 && cause.sites.length >= 2, editor.printedAs("console"));
    for (const [index, { line }] of cause.sites.entries()) {
      const site = editor.outputs[first + 1 + index];
      assert.deepEqual([site.source?.path, site.line], [editor.setting.source, line]);
      await editor.go("evaluate", { expression: site.output.split("`")[1], context: "repl" });
      assert.equal(editor.frame.line, line);
    }
  },

  async progress_pause_and_cancel(editor) {
    // This recording would take an hour, and ends when it is cancelled.
    const opened = editor.open({ program: editor.setting.program, args: ["3600000"], stopOnEntry: true });
    const cancel = async () => {
      const [{ body }] = await once(editor, "progressStart");
      assert.equal(body.cancellable, true);
      await Promise.all([once(editor, "progressEnd"), editor.send("cancel", { progressId: body.progressId })]);
    };
    const [{ body }] = await once(editor, "progressStart");
    while (!editor.printedAs("stderr").includes("busy")) await once(editor, "output");
    await editor.send("cancel", { progressId: body.progressId });
    await opened;
    await editor.go("configurationDone");

    // A condition that costs a stop at each of millions of hits.
    const condition = "[state, step].iter().map(|it| it % 2).sum() > 2";
    assert.ok((await editor.breakAt([{ line: editor.line("hot"), condition }]))[0].verified);
    const pause = async () => {
      await once(editor, "progressStart");
      assert.ok((await editor.threadsRequest()).body.threads.length > 0);
      await editor.pauseRequest({ threadId: editor.threadId });
    };
    assert.equal((await Promise.all([editor.go("continue"), pause()]))[0].reason, "pause");
    const when = (await editor.evaluate("when", "repl")).result;
    const log = editor.evaluate(`log grind.rs:${editor.line("hot")} "{step}" if ${condition}`, "repl");
    await Promise.all([assert.rejects(log, /^Error: cancelled$/), cancel()]);
    assert.equal((await editor.evaluate("when", "repl")).result, when);
  },
};

const [name, setting] = process.argv.slice(2);
const editor = new Editor(JSON.parse(setting));
await editor.start();
try {
  await scenarios[name](editor);
} finally {
  await editor.stop();
}
