// How often the answers of each confidence were right. A calibrated model lies on the diagonal.

import { byId, empty, svg } from "./dom.js";
import { counted, percent } from "./format.js";
import { caption, draw, line, percentGrid, scale } from "./plot.js";

const QUARTERS = [0, 0.25, 0.5, 0.75, 1];
const LEFT = 40, MARGIN = 12, BOTTOM = 38;

export function showCalibration({ quality: { calibration: bins, abstain_below: bar } }) {
  const box = byId("calibration");
  if (!bins.length) return box.replaceChildren(empty("This needs answers that have since got a label."));
  const most = Math.max(...bins.map((bin) => bin.answers));
  const told = bins.map(
    (bin) => `${counted(bin.answers, "answer")} at ${percent(bin.confidence, 0)}: ${percent(bin.accuracy, 0)} right`,
  );
  draw(box, told.join(". "), (width, height) => {
    const x = scale([0, 1], [LEFT, width - MARGIN]);
    const y = scale([0, 1], [height - BOTTOM, MARGIN]);
    const dots = bins.map((bin, i) => {
      const r = 3.5 + 7 * Math.sqrt(bin.answers / most);
      return svg("circle", { class: "dot", cx: x(bin.confidence), cy: y(bin.accuracy), r }, svg("title", {}, told[i]));
    });
    return [
      ...percentGrid(QUARTERS, y, LEFT, width - MARGIN),
      ...QUARTERS.map((share) => caption(percent(share, 0), x(share), y(0) + 18)),
      caption("Confidence. A larger dot holds more answers.", x(0.5), height - 2),
      line("guide", x(0), y(0), x(1), y(1)),
      ...(bar > 0 && bar <= 1 ? [line("guide", x(bar), y(0), x(bar), y(1)), caption("abstains ←", x(bar) - 4, y(0) - 6, "end")] : []),
      ...dots,
    ];
  });
}
