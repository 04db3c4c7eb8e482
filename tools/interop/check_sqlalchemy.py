"""SQLAlchemy: creating a schema, reflecting it, and work through the ORM."""

import datetime
import enum
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pytest
import sqlalchemy as sa
from sites import PASSWORD, Site
from sqlalchemy import orm
from sqlalchemy.dialects import mysql


class Base(orm.DeclarativeBase):
    pass


class State(enum.Enum):
    open = 1
    paid = 2


class Customer(Base):
    __tablename__ = "customer"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column(sa.String(40), unique=True)
    active: orm.Mapped[bool] = orm.mapped_column(server_default="1")
    profile: orm.Mapped[Any] = orm.mapped_column(sa.JSON, nullable=True)
    notes: orm.Mapped[str | None] = orm.mapped_column(sa.Text)
    # Epochline has no foreign keys, so the join is spelled out.
    orders: orm.Mapped[list["Order"]] = orm.relationship(
        primaryjoin="Customer.id == foreign(Order.customer_id)", cascade="all, delete-orphan", order_by="Order.id"
    )


class Order(Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(sa.BigInteger, primary_key=True)
    customer_id: orm.Mapped[int] = orm.mapped_column(index=True)
    total: orm.Mapped[Decimal] = orm.mapped_column(sa.Numeric(10, 2))
    state: orm.Mapped[State] = orm.mapped_column(default=State.open)
    due: orm.Mapped[datetime.date | None]
    placed: orm.Mapped[datetime.datetime] = orm.mapped_column(server_default=sa.func.now())
    version: orm.Mapped[int] = orm.mapped_column()
    __mapper_args__ = {"version_id_col": version}


@pytest.fixture(params=["pymysql", "mysqlconnector"])
def engine(request: pytest.FixtureRequest, site: Site, database: str) -> Iterator[sa.Engine]:
    engine = sa.create_engine(f"mysql+{request.param}://root:{PASSWORD}@127.0.0.1:{site.port}/{database}", pool_pre_ping=True)
    Base.metadata.create_all(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def session(engine: sa.Engine) -> Iterator[orm.Session]:
    with orm.Session(engine) as session:
        orders = [Order(total=Decimal("9.99"), due=datetime.date(2030, 2, 28)), Order(total=Decimal("0.01"), state=State.paid)]
        session.add_all([Customer(name="Zoë", profile={"tags": ["a"], "tier": 2}, orders=orders), Customer(name="Al", notes="🙂")])
        session.commit()
        yield session


def test_reflection_finds_what_was_created(engine: sa.Engine, database: str) -> None:
    Base.metadata.create_all(engine)
    found = sa.MetaData()
    found.reflect(engine)
    assert sorted(found.tables) == ["customer", "orders"]
    for name, table in Base.metadata.tables.items():
        shapes = [[(column.name, column.nullable, column.primary_key) for column in it.columns] for it in (table, found.tables[name])]
        assert shapes[0] == shapes[1]
    columns = found.tables["orders"].c
    assert (columns.total.type.precision, columns.total.type.scale, columns.state.type.enums) == (10, 2, ["open", "paid"])
    inspector = sa.inspect(engine)
    assert database in inspector.get_schema_names() and inspector.get_view_names() == []
    assert [index["column_names"] for index in inspector.get_indexes("orders")] == [["customer_id"]]
    assert [unique["column_names"] for unique in inspector.get_unique_constraints("customer")] == [["name"]]
    found.drop_all(engine)
    assert not sa.inspect(engine).has_table("orders")


@pytest.mark.parametrize("loader", [orm.lazyload, orm.joinedload, orm.selectinload, orm.subqueryload])
def test_relationships_load(session: orm.Session, loader: Any) -> None:
    query = sa.select(Customer).options(loader(Customer.orders)).order_by(Customer.name).limit(5)
    customers = session.scalars(query).unique().all()
    assert [(it.name, it.active, [order.total for order in it.orders]) for it in customers] == [
        ("Al", True, []),
        ("Zoë", True, [Decimal("9.99"), Decimal("0.01")]),
    ]
    first = customers[1].orders[0]
    assert (first.due, first.state, type(first.placed)) == (datetime.date(2030, 2, 28), State.open, datetime.datetime)


def test_queries(session: orm.Session) -> None:
    spent = sa.func.coalesce(sa.func.sum(Order.total), 0)
    totals = sa.select(Customer.name, spent).outerjoin(Customer.orders).group_by(Customer.id).order_by(spent.desc())
    assert session.execute(totals).all() == [("Zoë", Decimal("10.00")), ("Al", 0)]
    assert session.query(Order).filter(Order.state.in_([State.paid])).count() == 1
    assert session.scalar(sa.select(Customer.name).where(~Customer.orders.any())) == "Al"
    assert session.scalar(sa.select(Customer.profile).where(Customer.name.ilike("zo%"))) == {"tags": ["a"], "tier": 2}
    assert session.scalar(sa.select(Customer.name).where(Customer.profile["tier"].as_integer() == 2)) == "Zoë"
    assert session.scalar(sa.select(Customer.notes).where(Customer.name.startswith("A"))) == "🙂"


def test_changes(session: orm.Session) -> None:
    order = session.scalars(sa.select(Order).order_by(Order.id).limit(1).with_for_update()).one()
    order.total += 1
    with pytest.raises(sa.exc.IntegrityError), session.begin_nested():
        session.add(Customer(name="ZOE"))
    session.commit()
    assert (order.total, order.version) == (Decimal("10.99"), 2)

    upsert = mysql.insert(Customer).values(name="Al", notes="again")
    session.execute(upsert.on_duplicate_key_update(notes=upsert.inserted.notes))
    assert session.scalar(sa.select(Customer.notes).filter_by(name="Al")) == "again"
    session.delete(session.scalars(sa.select(Customer).filter_by(name="Zoë")).one())
    session.commit()
    assert session.scalar(sa.select(sa.func.count()).select_from(Order)) == 0
