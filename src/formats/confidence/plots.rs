//! pLDDT along the chains, and the PAE, in the colours that AlphaFold's database uses.

use std::convert::Infallible;

use embedded_graphics::{
    mono_font::{MonoTextStyle, iso_8859_1::FONT_9X15},
    pixelcolor::Gray8,
    prelude::*,
    primitives::{Line, PrimitiveStyle, Rectangle},
    text::{Alignment, Baseline, Text, TextStyleBuilder},
};

use super::{
    Scored,
    files::Matrix,
    summary::{BANDS, band},
};

/// A pixel is a place in the palette: these three, the four bands, then the PAE's greens.
const PAPER: u8 = 0;
const INK: u8 = 1;
const GRID: u8 = 2;
const FIRST_BAND: u8 = 3;
const FIRST_GREEN: u8 = 7;
const GREENS: u8 = 64;
const COLOURS: [[u8; 3]; 7] =
    [[255; 3], [0; 3], [200; 3], [0, 83, 214], [101, 203, 243], [255, 219, 19], [255, 125, 69]];
const LARGEST_PAE: i32 = 32;
const LEFT: i32 = 70;
const TOP: i32 = 50;

struct Canvas {
    width: i32,
    height: i32,
    pixels: Vec<u8>,
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(self.width as u32, self.height as u32)
    }
}

impl DrawTarget for Canvas {
    type Color = Gray8;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Gray8>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        for Pixel(Point { x, y }, colour) in pixels {
            if (0..self.width).contains(&x) && (0..self.height).contains(&y) {
                self.pixels[(y * self.width + x) as usize] = colour.luma();
            }
        }
        Ok(())
    }
}

impl Canvas {
    fn new(width: i32, height: i32, title: &str) -> Self {
        let mut canvas = Self { width, height, pixels: vec![PAPER; (width * height) as usize] };
        canvas.write(title, (LEFT, 14), Alignment::Left);
        canvas
    }

    fn write(&mut self, text: &str, at: (i32, i32), alignment: Alignment) {
        let layout =
            TextStyleBuilder::new().alignment(alignment).baseline(Baseline::Middle).build();
        let Ok(_) = Text::with_text_style(
            text,
            at.into(),
            MonoTextStyle::new(&FONT_9X15, Gray8::new(INK)),
            layout,
        )
        .draw(self);
    }

    fn line(&mut self, from: (i32, i32), to: (i32, i32), colour: u8) {
        let Ok(()) = Line::new(from.into(), to.into())
            .into_styled(PrimitiveStyle::with_stroke(Gray8::new(colour), 1))
            .draw(self);
    }

    fn fill(&mut self, from: (i32, i32), to: (i32, i32), colour: u8) {
        let Ok(()) =
            self.fill_solid(&Rectangle::with_corners(from.into(), to.into()), Gray8::new(colour));
    }

    /// Marks the chains and the residues' numbers along an axis of `span` pixels. With `both`,
    /// down the left side too.
    fn mark_residues(&mut self, scored: &[Scored], span: i32, bottom: i32, both: bool) {
        let total: usize = scored.iter().map(|own| own.chain.residues.len()).sum();
        let offset = |place: usize| (place as i64 * i64::from(span) / total as i64) as i32;
        let step = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
            .into_iter()
            .find(|step| total / step < 12)
            .unwrap_or(5000);
        let (mut start, mut last_label) = (0, -100);
        for own in scored {
            let end = start + own.chain.residues.len();
            let (from, to) = (offset(start), offset(end));
            self.line((LEFT + from, TOP), (LEFT + from, bottom), INK);
            if both {
                self.line((LEFT, TOP + from), (LEFT + span, TOP + from), INK);
            }
            if to - from >= 10 {
                self.write(own.chain.id, (LEFT + (from + to) / 2, TOP - 12), Alignment::Center);
            }
            for (place, residue) in (start..).zip(&own.chain.residues) {
                let middle = (offset(place) + offset(place + 1)) / 2;
                if residue.number % step as i32 == 0 && middle - last_label >= 42 {
                    last_label = middle;
                    self.line((LEFT + middle, bottom), (LEFT + middle, bottom + 4), INK);
                    self.write(
                        &residue.number.to_string(),
                        (LEFT + middle, bottom + 14),
                        Alignment::Center,
                    );
                    if both {
                        self.write(
                            &residue.number.to_string(),
                            (LEFT - 6, TOP + middle),
                            Alignment::Right,
                        );
                    }
                }
            }
            start = end;
        }
        self.line((LEFT, bottom), (LEFT + span, bottom), INK);
        self.line((LEFT + span, TOP), (LEFT + span, bottom), INK);
    }

    fn to_png(&self) -> Vec<u8> {
        let green = |step: u8| {
            [0, 68, 27].map(|dark: u32| {
                (dark + (250 - dark) * u32::from(step) / u32::from(GREENS - 1)) as u8
            })
        };
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.width as u32, self.height as u32);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_palette(Vec::from_iter(
            COLOURS.into_iter().chain((0..GREENS).map(green)).flatten(),
        ));
        encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(&self.pixels))
            .expect("the pixels fit the header");
        bytes
    }
}

pub fn plddt(scored: &[Scored]) -> Option<Vec<u8>> {
    const SPAN: i32 = 800;
    const BOTTOM: i32 = TOP + 300;
    let values: Vec<f32> =
        scored.iter().map(|own| own.plddt.clone()).collect::<Option<Vec<_>>>()?.concat();
    let mut canvas = Canvas::new(LEFT + SPAN + 30, BOTTOM + 70, "pLDDT of each residue");
    let height = |plddt: f32| BOTTOM - (plddt * 3.0) as i32;
    for x in 0..SPAN {
        // Where residues share a column, the least confident shows.
        let place = |x: i32| x as usize * values.len() / SPAN as usize;
        let least =
            values[place(x)..place(x + 1).max(place(x) + 1)].iter().copied().fold(100.0, f32::min);
        canvas.line((LEFT + x, height(least)), (LEFT + x, BOTTOM), FIRST_BAND + band(least) as u8);
    }
    for level in [0, 50, 70, 90, 100] {
        canvas.line((LEFT, height(level as f32)), (LEFT + SPAN, height(level as f32)), GRID);
        canvas.write(&level.to_string(), (LEFT - 6, height(level as f32)), Alignment::Right);
    }
    canvas.mark_residues(scored, SPAN, BOTTOM, false);
    for (index, (name, least)) in (0..).zip(BANDS) {
        let x = LEFT + 200 * i32::from(index);
        canvas.fill((x, BOTTOM + 40), (x + 14, BOTTOM + 54), FIRST_BAND + index);
        canvas.write(
            &format!("{} (from {least})", name.replace('_', " ")),
            (x + 20, BOTTOM + 47),
            Alignment::Left,
        );
    }
    Some(canvas.to_png())
}

pub fn pae(scored: &[Scored], pae: &Matrix) -> Vec<u8> {
    const SPAN: i32 = 560;
    let rows: Vec<usize> = scored.iter().flat_map(|own| own.rows.iter().copied()).collect();
    let mut canvas = Canvas::new(
        LEFT + SPAN + 100,
        TOP + SPAN + 60,
        "Predicted aligned error: dark is confident",
    );
    let green = |hundredths: i32| {
        FIRST_GREEN
            + (hundredths * i32::from(GREENS) / (100 * LARGEST_PAE)).min(i32::from(GREENS) - 1)
                as u8
    };
    let sampled =
        Vec::from_iter((0..SPAN as usize).map(|pixel| rows[pixel * rows.len() / SPAN as usize]));
    for (y, row) in (TOP..).zip(&sampled) {
        let (cells, pixels) =
            (pae.row(*row), &mut canvas.pixels[(y * canvas.width + LEFT) as usize..]);
        pixels
            .iter_mut()
            .zip(&sampled)
            .for_each(|(pixel, column)| *pixel = green(cells[*column].into()));
    }
    canvas.mark_residues(scored, SPAN, TOP + SPAN, true);
    canvas.write(
        "across: the scored residue; down: the one aligned on",
        (LEFT, TOP + SPAN + 40),
        Alignment::Left,
    );
    let bar = LEFT + SPAN + 20;
    for y in 0..SPAN {
        canvas.line((bar, TOP + y), (bar + 16, TOP + y), green(y * 100 * LARGEST_PAE / SPAN));
    }
    for error in (0..LARGEST_PAE).step_by(5) {
        canvas.write(
            &format!("{error} Å"),
            (bar + 22, TOP + error * SPAN / LARGEST_PAE),
            Alignment::Left,
        );
    }
    canvas.to_png()
}
