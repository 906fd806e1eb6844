// One exchange: the reply, how it was read, and the prompt that led to it. Frame n follows response n.

function promptOf(task, at) {
  return task.interactions.slice(0, at).flatMap((interaction) => interaction.messages);
}

function showMoment(task, at) {
  const { caption, tone = "plain", forgot = "" } = task.frames[at];
  const total = task.interactions.length;
  byId("position").textContent = at ? `Response ${at} of ${total}` : `Start · ${counted(total, "response")}`;
  byId("caption").textContent = caption;
  byId("caption").className = tone;
  byId("forgot-text").textContent = forgot;
  byId("forgot").hidden = !forgot;
  byId("exchange").hidden = at === 0;
  byId("keys").hidden = at > 0;
  if (at > 0) showExchange(task.interactions[at - 1], promptOf(task, at));
}

function showExchange({ reply, event }, prompt) {
  byId("reply").textContent = reply.text;
  byId("reasoning").textContent = reply.reasoning ?? "";
  byId("reasoning-box").hidden = !reply.reasoning;
  byId("usage").textContent = [
    reply.prompt_tokens && `${reply.prompt_tokens} tokens in`,
    reply.completion_tokens && `${reply.completion_tokens} out`,
    reply.finish_reason,
  ].filter(Boolean).join(" · ");
  const read = Object.entries(event).filter(([, value]) => value !== null && value !== false);
  listPairs(byId("event"), read.map(([name, value]) => [name, String(value)]));
  byId("latest").textContent = prompt.at(-1)[1];
  byId("open-prompt").textContent = `Show all ${counted(prompt.length, "message")}`;
}

function openPrompt(task, at) {
  if (at === 0) return;
  const list = byId("prompt");
  list.replaceChildren();
  promptOf(task, at).forEach(([role, content], index) =>
    list.append(html("li", { class: role }, html("h3", {}, `${index + 1} · ${role}`), html("pre", {}, content))),
  );
  byId("prompt-title").textContent = `The complete prompt of response ${at} in ${task.id}`;
  byId("prompt-dialog").showModal();
  list.focus();
  list.scrollTop = list.scrollHeight;
}
