// Every change is confirmed here, with a reason.

import { refresh } from "./api.js";
import { h, patch } from "./dom.js";
import { button, field, input, problem, submitted } from "./parts.js";

const dialog = document.querySelector("dialog");

/** `act` gets the form's fields. What it returns is shown as the result; with nothing, the dialog closes. */
export function confirm({ title, body, verb, leave = "Cancel", danger, act }) {
  let busy = false;
  const heading = () => h("h2", { id: "question" }, title);
  const status = h("div");
  const exit = button(leave, () => dialog.close());
  const showing = () => dialog.open && form.isConnected;
  const send = submitted(async (fields) => {
    if (busy) return;
    busy = true;
    localStorage.setItem("by", fields.by ?? "");
    exit.textContent = "Close";
    patch(status, h("p.note", { role: "status" }, "Sent, so it cannot be taken back. If you close this, the answer shows on the page."));
    const pending = h("p.sheet.card", `${title}: sent, and waiting for the answer…`);
    const tell = () => document.querySelector("#late").append(pending);
    dialog.addEventListener("close", tell, { once: true });
    try {
      const result = await act(fields);
      if (!showing()) return late(title, result || h("p", "Accepted."));
      if (!result) return dialog.close();
      const close = button("Close", () => dialog.close(), { "aria-describedby": "result" });
      dialog.replaceChildren(h("div.sheet", heading(), h("div", { id: "result" }, result), h("div.actions", close)));
      close.focus();
    } catch (error) {
      const unsure = [0, 503].includes(error.status) ? " It may have been stored: look before you try again." : "";
      if (showing()) patch(status, problem(error.message + unsure));
      else late(title, problem(error.message + unsure));
    } finally {
      busy = false;
      dialog.removeEventListener("close", tell);
      pending.remove();
      exit.textContent = leave;
      refresh();
    }
  });
  const form = h("form.sheet", { onsubmit: send },
    heading(),
    body,
    field("Reason", input("reason", { required: true, maxlength: 1000, pattern: ".*\\S.*" }), "Kept in the audit."),
    field("Your name (optional)", input("by", { value: localStorage.getItem("by"), maxlength: 100 })),
    status,
    h("div.actions", exit, h(danger ? "button.danger" : "button.primary", verb)));
  dialog.replaceChildren(form);
  dialog.showModal();
  dialog.querySelector("input, select").focus();
}

/** An answer that came after its dialog was closed. It does not take the focus. */
function late(title, answer) {
  const card = h("div.sheet.card", h("h2", title), answer, h("div.actions", button("Dismiss", () => card.remove())));
  document.querySelector("#late").append(card);
}

// The button that opened the dialog may have gone with its event.
dialog.addEventListener("close", () => {
  if (!document.activeElement.closest("main, header")) document.querySelector("main").focus({ preventScroll: true });
});
