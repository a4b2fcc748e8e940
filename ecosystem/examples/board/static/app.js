// Users' text enters the page only through `textContent`, so it never becomes markup.
const $ = (selector) => document.querySelector(selector);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const report = (text) => ($("#status").textContent = text);

async function post(path, form) {
  const response = await fetch(path, { method: "POST", body: new FormData(form) });
  report(response.ok ? "" : await response.text());
  return response.ok;
}

async function showFiles() {
  const response = await fetch("/files");
  if (!response.ok) return false;
  const items = (await response.json()).map(({ id, owner, name }) => {
    const item = element("li", { textContent: `${owner}: ` });
    item.append(element("a", { href: `/files/${id}`, download: name, textContent: name }));
    return item;
  });
  $("#files").replaceChildren(...items);
  return true;
}

function followNews() {
  const news = new EventSource("/events");
  // The browser reconnects by itself, and may have missed something by then.
  news.onopen = news.onmessage = showFiles;
}

function joinChat() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/chat`);
  socket.onopen = () => ($("#say button").disabled = false);
  socket.onmessage = ({ data }) => {
    const { user, text } = JSON.parse(data);
    $("#chat").append(element("li", { textContent: `${user}: ${text}` }));
  };
  socket.onclose = ({ code }) => {
    $("#say button").disabled = true;
    report(`The chat has closed (${code}). Reload the page to join again.`);
  };
  $("#say").onsubmit = (event) => {
    event.preventDefault();
    socket.send(event.target.text.value);
    event.target.reset();
  };
}

$("#account").onsubmit = async (event) => {
  event.preventDefault();
  if (await post(`/${event.submitter.id}`, event.target)) location.reload();
};
$("#logout").onclick = () => post("/logout").then(() => location.reload());
$("#upload").onsubmit = async (event) => {
  event.preventDefault();
  if (await post("/files", event.target)) event.target.reset();
};

if (await showFiles()) {
  $("main").hidden = false;
  followNews();
  joinChat();
} else {
  $("#account").hidden = false;
}
