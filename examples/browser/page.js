const STEPS = 1500;
const STEPS_A_FRAME = 10;
const element = (id) => document.getElementById(id);

function drawPlane(learner) {
  const canvas = element("plane");
  const image = new ImageData(canvas.width, canvas.height);
  learner.chances(canvas.width).forEach((p, at) => image.data.set([42 + 190 * p, 111 + 40 * p, 151 - 90 * p, 255], 4 * at));
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// The loss, from 1 down to 0.0001, on a logarithmic scale.
function drawCurve(losses) {
  const canvas = element("curve");
  const pen = canvas.getContext("2d");
  const height = (loss) => 12 + (-Math.log10(Math.max(loss, 1e-4)) / 4) * (canvas.height - 24);
  pen.clearRect(0, 0, canvas.width, canvas.height);
  for (const mark of [1, 0.1, 0.01, 0.001, 0.0001]) pen.fillText(mark, 4, height(mark) + 3);
  pen.beginPath();
  losses.forEach((loss, at) => pen.lineTo(44 + ((at * STEPS_A_FRAME) / STEPS) * (canvas.width - 50), height(loss)));
  pen.stroke();
}

loadModel().then((model) => {
  let learner = new model.Learner();
  let losses = [];

  element("restart").onclick = () => {
    learner.delete();
    learner = new model.Learner();
    losses = [];
  };

  element("file").onchange = async ({ target }) => {
    if (target.files.length > 0) element("report").textContent = model.runOnnx(await target.files[0].arrayBuffer());
  };

  (function frame() {
    if (losses.length * STEPS_A_FRAME < STEPS) {
      losses.push(learner.train(STEPS_A_FRAME));
      drawPlane(learner);
      drawCurve(losses);
      element("status").textContent = `Step ${losses.length * STEPS_A_FRAME}: loss ${losses.at(-1).toFixed(4)}`;
    }
    requestAnimationFrame(frame);
  })();
});
