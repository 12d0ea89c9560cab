local GOODS = { "grain", "timber", "wool", "iron ore", "salt", "pottery" }

local function new_stock() return { count = 0, price = 10, sold = 0 } end

local Town = {}
Town.__index = Town

function Town:record(good, price, line)
    local entry = self.ledger[good]
    entry.sold = entry.sold + 1
    entry.price = price
    if #self.chronicle >= 50 then self.chronicle = {} end
    table.insert(self.chronicle, line)
    self.letters = self.letters + #line
end

local Market = {}
Market.__index = Market

function Market:quote(good) return self.home.ledger[good].price + 3 end
function Market:sell() return true end

local Villager = {}
Villager.__index = Villager

function Villager:roll(sides)
    self.seed = self.seed * 16807 % 2147483647
    return self.seed % sides
end

function Villager:quote(good)
    local held = self.goods[good]
    return held.count > 0 and held.price or 0
end

function Villager:sell(good, price)
    local held = self.goods[good]
    if held.count == 0 then return false end
    held.count = held.count - 1
    held.sold = held.sold + 1
    held.price = held.price + 1
    self.coins = self.coins + price
    return true
end

function Villager:shop(home, day, good)
    local best, lowest = nil, self.coins + 1
    for _ = 1, 4 do
        local other = home.traders[self:roll(#home.traders) + 1]
        local price = other:quote(good)
        if price > 0 and price < lowest then best, lowest = other, price end
    end
    if best and best:sell(good, lowest) then
        self.coins = self.coins - lowest
        local held = self.goods[good]
        held.count = held.count + 1
        home:record(good, lowest, string.format("Day %d: %s buys %s for %d coins", day, self.title, good, lowest))
    end
end

function Villager:live(home, wares)
    while true do
        local day = coroutine.yield()
        local made = self.goods[self.craft]
        made.count = made.count + 2
        made.price = math.max(made.price - 1, 2)
        self:shop(home, day, wares[self:roll(#wares) + 1])
        local wealth = 0
        for _, held in pairs(self.goods) do wealth = wealth + held.count * held.price end
        if wealth > 400 then
            made.count = math.floor(made.count / 2)
            self.coins = self.coins + 20
        end
    end
end

---@param size integer
---@return integer
return function(size)
    local home = setmetatable({ traders = {}, ledger = {}, chronicle = {}, letters = 0 }, Town)
    for _, good in ipairs(GOODS) do home.ledger[good] = new_stock() end
    table.insert(home.traders, setmetatable({ home = home }, Market))
    local people, lives = {}, {}
    for number = 1, 300 do
        local one = setmetatable({ title = "villager " .. number, craft = GOODS[number % 6 + 1], coins = 100, goods = {}, seed = number }, Villager)
        for _, good in ipairs(GOODS) do one.goods[good] = new_stock() end
        table.insert(home.traders, one)
        people[number] = one
        lives[number] = coroutine.wrap(one.live)
        lives[number](one, home, GOODS)
    end
    for day = 1, size do
        for _, live in ipairs(lives) do live(day) end
    end
    local total = home.letters
    for _, one in ipairs(people) do total = total + one.coins end
    return total
end
