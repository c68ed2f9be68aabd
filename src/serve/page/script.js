// Whatever comes from the user or the model goes into the page as text, never as markup.
"use strict";

const element = (id) => document.getElementById(id);
const show = (id, text) => { element(id).textContent = text; };
let running = null;  // the AbortController of the request in hand

async function call(path, body) {
  const key = element("key").value.trim();
  const reply = await fetch("." + path, {
    method: body ? "POST" : "GET",
    headers: {"Content-Type": "application/json", ...(key && {Authorization: "Bearer " + key})},
    body: body && JSON.stringify(body),
    signal: running?.signal,
  });
  if (reply.ok) return reply;
  throw Object.assign(new Error((await reply.json()).error.message), {status: reply.status});
}

// Yields the events that have come since the last time, as a list.
async function* events(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done;) {
    const whole = (rest + read.value).split("\n\n");
    rest = whole.pop();
    const data = whole.map((event) => event.slice("data: ".length));
    const start = performance.now();
    yield data.filter((one) => one !== "[DONE]").map((one) => JSON.parse(one));
    // A small model writes faster than a browser lays text out, which would leave no time for clicks.
    document.body.getBoundingClientRect();
    await new Promise((resume) => setTimeout(resume, 3 * (performance.now() - start)));
  }
}

function addField(parent, title, tag, attributes) {
  const label = element(parent).appendChild(document.createElement("label"));
  const field = Object.assign(document.createElement(tag), attributes);
  label.append(title, field);
  return field;
}

const addText = (title, rows) => addField("texts", title, "textarea", {rows, dir: "auto"});
const addNumber = (title, attributes) => addField("settings", title, "input", {type: "number", ...attributes});
const numberIn = (field) => (field.value === "" ? null : field.valueAsNumber);

// Hands each new piece of text to `add`, and then shows the speed.
async function stream(route, fields, begin, add) {
  const start = performance.now();
  const reply = await call(route, {...fields, stream: true, stream_options: {include_usage: true}});
  begin();
  let isCut = false;
  for await (const latest of events(reply)) {
    const choices = latest.flatMap((event) => event.choices ?? []);
    const text = choices.map((choice) => choice.text ?? choice.delta.content).join("");
    if (text) add(text);
    isCut ||= choices.some((choice) => choice.delta && choice.finish_reason === "length");
    const {error, usage} = latest.at(-1) ?? {};
    if (error) throw new Error(error.message);
    if (!usage) continue;
    const rate = 1000 * usage.completion_tokens / (performance.now() - start);
    show("status", `${usage.completion_tokens} tokens, ${rate.toFixed(0)} a second${isCut ? "; the reply was cut off" : ""}`);
  }
}

// Gives a function that reads the fields.
function addSampling(model, tokenAttributes) {
  const tokens = addNumber("Tokens", {min: 1, ...tokenAttributes});
  const temperature = addNumber("Temperature", {value: model.temperature ?? 0.8, min: 0, step: "any"});
  const seed = addNumber("Seed", {placeholder: "random"});
  return () => ({max_tokens: numberIn(tokens), temperature: numberIn(temperature), seed: numberIn(seed)});
}

const CHAT = "/v1/chat/completions";

// Each builds the form for a route, and gives what a press of its button does.
const forms = {
  "/v1/completions"(model) {
    const prompt = addText("Prompt", 5);
    const sampling = addSampling(model, {value: 100});
    show("go", "Continue");
    return () => stream(model.route, {prompt: prompt.value, token_healing: true, ...sampling()},
      () => show("echo", prompt.value), (text) => element("output").append(text));
  },

  // The turns on the page are the chat, so a reply that was stopped counts as far as it got.
  [CHAT](model) {
    const message = Object.assign(addText("Message", 3), {required: true});
    const system = addField("texts", "Instructions, if any", "input", {dir: "auto"});
    const sampling = addSampling(model, {placeholder: "all"});
    const addTurn = (className, textContent) =>
      element("chat").appendChild(Object.assign(document.createElement("p"), {className, textContent, dir: "auto"}));
    show("go", "Send");
    Object.assign(element("anew"), {hidden: false, onclick() { running?.abort(); show("chat", ""); }});
    message.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      element("ask").requestSubmit();
    };
    return () => {
      const content = message.value;
      const messages = [
        ...(system.value ? [{role: "system", content: system.value}] : []),
        ...[...element("chat").children].map((turn) => ({role: turn.className, content: turn.textContent})),
        {role: "user", content},
      ];
      let reply;
      const begin = () => {
        addTurn("user", content);
        reply = addTurn("assistant", "");
        message.value = "";
      };
      return stream(CHAT, {messages, ...sampling()}, begin, (text) => {
        reply.append(text);
        element("go").scrollIntoView({block: "nearest"});
      });
    };
  },

  "/v1/translate"(model) {
    const parses = model.kind === "parser";
    const text = addText("Sentences, one to a line", 5);
    const beam = addNumber("Beam", {value: model.beam ?? 4, min: 1, max: 16});
    const prefix = parses ? null : addField("settings", "Instruction, if the model needs one", "input", {});
    show("go", parses ? "Parse" : "Translate");
    return async () => {
      const reply = await call(model.route, {input: text.value, beam: numberIn(beam), source_prefix: prefix?.value});
      const [output] = (await reply.json()).outputs;
      show("output", output.text);
      if (output.cut) show("status", "The output did not end, and was cut.");
    };
  },

  "/v1/classify"(model) {
    const isList = (name) => model.kind === "chooser" && name === model.fields.at(-1);
    const fields = model.fields.map((name) => [name, addText(isList(name) ? name + ", one to a line" : name, 3)]);
    show("go", "Predict");
    return async () => {
      const input = Object.fromEntries(fields.map(([name, {value}]) =>
        [name, isList(name) ? value.split("\n").filter((line) => line.trim()) : value]));
      const [{prediction, probability, cut}] = (await (await call(model.route, {input})).json()).predictions;
      show("output", prediction || "(no label)");
      show("status", (probability === null ? "" : `Probability ${probability.toFixed(3)}.`) + (cut ? " The input was too long, and was cut." : ""));
    };
  },
};

async function submit(action) {
  if (running) return;
  for (const id of ["echo", "output", "status", "error"]) show(id, "");
  running = new AbortController();
  element("stop").hidden = false;
  try {
    await action();
  } catch (error) {
    if (error.name === "AbortError") show("status", "Stopped.");
    else show("error", error.message);
  }
  running = null;
  element("stop").hidden = true;
}

async function connect() {
  try {
    const [model] = (await (await call("/v1/models")).json()).data;
    document.title = model.id + " - Headway";
    show("name", model.id);
    const route = model.chat && location.search !== "?complete" ? CHAT : model.route;
    show("about", `Kind: ${model.kind}. Context: ${model.context} tokens. Route: POST ${route}`);
    Object.assign(element("other"), {hidden: !model.chat, href: route === CHAT ? "?complete" : "."});
    show("other", route === CHAT ? "Continue a text instead" : "Chat instead");
    show("error", "");
    const action = forms[route](model);
    element("ask").onsubmit = (event) => { event.preventDefault(); submit(action); };
    element("unlock").hidden = true;
    element("ask").hidden = false;
    document.querySelector("textarea").focus();
  } catch (error) {
    element("unlock").hidden = error.status !== 401;
    if (error.status !== 401 || element("key").value) show("error", error.message);
  }
}

element("unlock").onsubmit = (event) => { event.preventDefault(); connect(); };
element("stop").onclick = () => running?.abort();
element("ask").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element("ask").requestSubmit();
};
connect();
