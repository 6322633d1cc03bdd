"""The published works that scitool's results rest on. A detail that could not be confirmed is left out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reference:
    """A reference is one published work. Each author is "Family, Given", and a last "others" stands for the rest."""

    authors: tuple[str, ...]
    year: int
    title: str
    journal: str = ""
    booktitle: str = ""
    volume: str = ""
    number: str = ""
    pages: str = ""
    doi: str = ""

    @property
    def key(self) -> str:
        """Return the key of the BibTeX entry."""
        return f"{self.authors[0].partition(',')[0].lower().replace('-', '')}{self.year}"

    @property
    def citation(self) -> str:
        """Return the authors and the year, as they are cited in a sentence."""
        first, *rest = (each.partition(",")[0] for each in self.authors)
        more = "" if not rest else f" and {rest[0]}" if len(rest) == 1 and rest != ["others"] else " et al."
        return f"{first}{more}, {self.year}"

    def as_text(self) -> str:
        """Return the line of a list of references."""
        authors = "; ".join(self.authors).replace("; others", " et al.")
        place = f"{self.journal or self.booktitle} {self.volume}".strip() + (f"({self.number})" if self.number else "")
        place += f", {self.pages}" if self.pages else ""
        return f"{authors} ({self.year}). {self.title}. {place}." + (f" doi:{self.doi}" if self.doi else "")

    def as_bibtex(self) -> str:
        """Return the BibTeX entry."""
        fields = {
            "author": " and ".join(self.authors),
            "title": f"{{{self.title}}}",  # The braces keep its capitals.
            **{name: getattr(self, name) for name in ("journal", "booktitle", "year", "volume", "number", "doi")},
            "pages": self.pages.replace("-", "--"),
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{'article' if self.journal else 'inproceedings'}{{{self.key},\n{lines}}}"


CACTI = Reference(
    ("Llull, P.", "others"),
    2013,
    "Coded aperture compressive temporal imaging",
    journal="Optics Express",
    volume="21",
    number="9",
    pages="10526-10545",
)
GAP_TV = Reference(
    ("Yuan, Xin",),
    2016,
    "Generalized alternating projection based total variation minimization for compressive sensing",
    booktitle="IEEE International Conference on Image Processing (ICIP)",
    pages="2539-2543",
    doi="10.1109/ICIP.2016.7532817",
)
STFORMER = Reference(
    ("Wang, Lishun", "Cao, Miao", "Zhong, Yong", "Yuan, Xin"),
    2023,
    "Spatial-Temporal Transformer for Video Snapshot Compressive Imaging",
    journal="IEEE Transactions on Pattern Analysis and Machine Intelligence",
    volume="45",
    number="7",
    pages="9072-9089",
    doi="10.1109/TPAMI.2022.3225382",
)
LUCAS_KANADE = Reference(
    ("Lucas, Bruce D.", "Kanade, Takeo"),
    1981,
    "An iterative image registration technique with an application to stereo vision",
    booktitle="Proceedings of the 7th International Joint Conference on Artificial Intelligence",
    pages="674-679",
)
FISTA = Reference(
    ("Beck, Amir", "Teboulle, Marc"),
    2009,
    "A fast iterative shrinkage-thresholding algorithm for linear inverse problems",
    journal="SIAM Journal on Imaging Sciences",
    volume="2",
    number="1",
    pages="183-202",
)
DEMOSAICING = Reference(
    ("Malvar, Henrique S.", "He, Li-wei", "Cutler, Ross"),
    2004,
    "High-quality linear interpolation for demosaicing of Bayer-patterned color images",
    booktitle="IEEE International Conference on Acoustics, Speech, and Signal Processing (ICASSP)",
    volume="3",
    doi="10.1109/ICASSP.2004.1326587",
)
SANDWICH = Reference(
    ("White, Halbert",),
    1980,
    "A heteroskedasticity-consistent covariance matrix estimator and a direct test for heteroskedasticity",
    journal="Econometrica",
    volume="48",
    number="4",
    pages="817-838",
    doi="10.2307/1912934",
)
LOMB = Reference(
    ("Lomb, N. R.",),
    1976,
    "Least-squares frequency analysis of unequally spaced data",
    journal="Astrophysics and Space Science",
    volume="39",
    number="2",
    pages="447-462",
    doi="10.1007/BF00648343",
)
DAVIS = Reference(
    ("Pont-Tuset, Jordi", "Perazzi, Federico", "Caelles, Sergi", "others"),
    2017,
    "The 2017 DAVIS Challenge on Video Object Segmentation",
    journal="arXiv:1704.00675",
)
SIDERT = Reference(
    ("Shu, Chang", "Chen, Ziming", "Chen, Lei", "Ma, Kuan", "Wang, Minghui", "Ren, Haibing"),
    2022,
    "SideRT: A Real-time Pure Transformer Architecture for Single Image Depth Estimation",
    journal="arXiv:2204.13892",
)
DINOV2 = Reference(
    ("Oquab, Maxime", "others"),
    2023,
    "DINOv2: Learning Robust Visual Features without Supervision",
    journal="arXiv:2304.07193",
)
SWIN = Reference(
    ("Liu, Ze", "Lin, Yutong", "Cao, Yue", "Hu, Han", "Wei, Yixuan", "Zhang, Zheng", "Lin, Stephen", "Guo, Baining"),
    2021,
    "Swin Transformer: Hierarchical Vision Transformer using Shifted Windows",
    booktitle="Proceedings of the IEEE/CVF International Conference on Computer Vision (ICCV)",
    pages="10012-10022",
)
