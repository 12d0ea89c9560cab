// The actors from above: X runs to the right and Z downwards, so that forward is up.

/** @typedef {{ name: string, class: string, x: number, z: number, angle: number, size: number }} Actor */

const LEAST_REACH = 10;
const MOST_LABELS = 24;

/** @param {string} name */
function hue(name) {
  return [...name].reduce((sum, letter) => (sum * 31 + (letter.codePointAt(0) ?? 0)) % 360, 7);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Actor[]} actors
 */
export function draw(canvas, actors) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  if (!pen) {
    return;
  }
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(width / 2, height / 2);
  // It zooms out in steps, so that the picture does not breathe.
  const farthest = actors.reduce((most, { x, z }) => Math.max(most, Math.abs(x), Math.abs(z)), LEAST_REACH);
  const reach = Math.min(LEAST_REACH * 2 ** Math.ceil(Math.log2(farthest / LEAST_REACH)), 1e300);
  const half = Math.min(width, height) / 2.1;
  const scale = half / reach;

  pen.strokeStyle = "#20252c";
  const spacing = Math.max(half / 5, 8);
  for (let at = -Math.ceil(Math.max(width, height) / spacing) * spacing; at < Math.max(width, height); at += spacing) {
    pen.moveTo(at, -height);
    pen.lineTo(at, height);
    pen.moveTo(-width, at);
    pen.lineTo(width, at);
  }
  pen.stroke();

  pen.font = "12px system-ui, sans-serif";
  pen.textAlign = "center";
  pen.lineWidth = 2;
  for (const actor of actors) {
    const x = actor.x * scale;
    const y = actor.z * scale;
    const radius = Math.max((actor.size * scale) / 2, 2);
    pen.fillStyle = pen.strokeStyle = `hsl(${hue(actor.class)} 70% 65%)`;
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
    if (actors.length <= MOST_LABELS) {
      pen.beginPath();
      pen.moveTo(x, y);
      pen.lineTo(x + Math.cos(actor.angle) * radius * 1.7, y + Math.sin(actor.angle) * radius * 1.7);
      pen.stroke();
      pen.fillText(actor.name, x, y + radius * 1.7 + 12);
    }
  }
}
