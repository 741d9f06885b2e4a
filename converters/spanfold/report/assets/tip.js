// The tooltip of the flame graph's boxes. It lies by the pointer, or else under the box that has the focus.

const tip = document.getElementById('tip');
const hideTip = () => { tip.hidden = true; };

function showTip([name, ...lines], x, y) {
  fill(tip, element('strong', {}, shortened(name, LONG)), lines.map((line) => line && box('', line)));
  Object.assign(tip, {hidden: false, style: 'left: 0; top: 0'});
  const {width, height} = tip.getBoundingClientRect();
  const {clientWidth, clientHeight} = document.documentElement;
  const top = y + 16 + height < clientHeight ? y + 16 : Math.max(y - 16 - height, 0);
  tip.style = `left: ${Math.max(Math.min(x + 12, clientWidth - width - 4), 0)}px; top: ${top}px`;
}

function followFocus() {
  const focused = document.activeElement;
  const {left, top, height} = focused.getBoundingClientRect();
  const middle = top + height / 2;
  const inView = focused.tipLines && document.elementFromPoint(left + 2, middle)?.closest('button') === focused;
  if (inView && focused.matches(':focus-visible')) showTip(focused.tipLines(), left, middle);
  else hideTip();
}

// `tipLines` gives a name, and what to say of it.
const withTip = (made, tipLines) => Object.assign(made, {
  tipLines,
  onpointermove: ({clientX, clientY}) => showTip(tipLines(), clientX, clientY),
  onpointerleave: followFocus,
  onfocus: followFocus,
  onblur: hideTip,
});

addEventListener('scroll', followFocus, {capture: true, passive: true});
